use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

/// Every sample as `name label=<value> … value`, sorted.
fn samples(body: &str) -> Vec<String> {
    let exposition = read_only(body.as_bytes(), |_| true).unwrap();
    assert_eq!(exposition.unreadable, []);
    let describe = |(series, value): (&Series, &f64)| {
        let labels: String = series
            .labels()
            .map(|(name, value)| format!(" {name}=<{value}>"))
            .collect();
        format!("{}{labels} {value}", series.name())
    };
    let mut samples: Vec<_> = exposition.samples.iter().map(describe).collect();
    samples.sort();
    samples
}

fn unreadable(body: &str) -> Vec<u64> {
    read(body.as_bytes())
        .unwrap()
        .unreadable
        .iter()
        .map(|line| line.number)
        .collect()
}

#[test]
fn label_values_keep_braces_commas_equals_signs_and_escapes() {
    for (written, meant) in [
        ("/carts/{cart}", "/carts/{cart}"),
        ("left {n} 9 over", "left {n} 9 over"),
        ("Stock#find(Sku,Region)", "Stock#find(Sku,Region)"),
        ("/find?colour=red", "/find?colour=red"),
        (r#"\"quoted\""#, r#""quoted""#),
        (r"two\nlines", "two\nlines"),
        (r"D:\\new\\", r"D:\new\"),
        (r"\d\c", r"\d\c"),
        ("склад ü", "склад ü"),
        ("", ""),
    ] {
        assert_eq!(
            samples(&format!("m{{a=\"{written}\",z=\"9\"}} 4")),
            [format!("m a=<{meant}> z=<9> 4")]
        );
    }
}

#[test]
fn empty_braces_and_colons_in_names_are_read() {
    assert_eq!(
        samples("idle{} 2\nshop:orders:sum 6\n"),
        ["idle 2", "shop:orders:sum 6"]
    );
}

#[test]
fn layout_timestamps_and_exemplars_change_nothing() {
    for body in [
        "\u{feff}m{a=\"1\",b=\"2\"} 8\n",
        "\u{feff}# TYPE m counter\r\n\r\nm{a=\"1\",b=\"2\"} 8\r\n",
        "# TYPE m counter\rm{a=\"1\",b=\"2\"} 8\r",
        "\n\t m { b = \"2\" , a=\"1\", }\t8.0 \n\n",
        "m{a=\"1\",b=\"2\"} 0.8E1 1812345678901",
        "m{a=\"1\",b=\"2\"} 8 -1\n",
        "m{a=\"1\",b=\"2\"} 8 1812345678.25\n# EOF\n",
        "m{a=\"1\",b=\"2\"} 8 # {span=\"f00\"} 0.3 1812345678.25\n# EOF\n",
    ] {
        assert_eq!(samples(body), ["m a=<1> b=<2> 8"], "{body:?}");
    }
}

#[test]
fn histograms_and_summaries_keep_their_sample_names() {
    let body = "# TYPE wait histogram\nwait_bucket{le=\"2\"} 1\n# TYPE size summary\n\
                size{quantile=\"0.9\"} NaN\nwait_count 4\nsize_sum +Inf\n";
    assert_eq!(
        samples(body),
        [
            "size quantile=<0.9> NaN",
            "size_sum inf",
            "wait_bucket le=<2> 1",
            "wait_count 4"
        ]
    );
}

#[test]
fn only_metrics_in_use_are_kept_and_total_is_never_added_or_stripped() {
    let body =
        "jvm_threads 40\nft_invocations{method=\"m\"} 1\nenvoy_cluster_upstream_rq_retry_total 2\n";
    assert!(exposition(body).samples.is_empty());
}

#[test]
fn a_malformed_line_is_listed_whatever_its_name_and_the_rest_is_read() {
    for name in ["ft_invocations_total", "jvm_threads"] {
        for rest in [
            "",
            "{a=\"1\"}",
            "{a=\"1\"} many",
            "{a=\"1",
            "{a=1} 2",
            "{a=\"1\" b=\"2\"} 3",
            " 1 2 3",
            "-1",
        ] {
            let body = format!(
                "{}\n{name}{rest}\n{}",
                requests("/a", 200, 3),
                requests("/b", 200, 4)
            );
            let exposition = read(body.as_bytes()).unwrap();
            assert_eq!(
                exposition.unreadable,
                [UnreadableLine {
                    number: 3,
                    text: format!("{name}{rest}")
                }]
            );
            assert_eq!(exposition.observed(Context::default()).inbound[0].total, 7);
        }
    }
}

#[test]
fn quoted_names_are_listed_as_unreadable() {
    assert_eq!(
        unreadable("# TYPE \"queue.size\" gauge\n{\"queue.size\"} 3\nm{\"x.y\"=\"z\"} 1\n"),
        [2, 3]
    );
}

#[test]
fn a_repeated_label_is_listed() {
    assert_eq!(
        unreadable("up 1\nft_invocations_total{method=\"a\",method=\"b\"} 1\n"),
        [2]
    );
}

#[test]
fn a_repeated_series_is_listed_and_counted_once() {
    let body = requests("/a", 200, 3) + &requests("/a", 200, 50);
    assert_eq!(unreadable(&body), [2]);
    assert_eq!(
        read(body.as_bytes())
            .unwrap()
            .observed(Context::default())
            .inbound[0]
            .total,
        3
    );
}

#[test]
fn unreadable_lines_are_all_counted_but_listed_only_in_part() {
    let body = format!("# TYPE m gauge\n{}", ("é".repeat(300) + "\n").repeat(130));
    let exposition = read(body.as_bytes()).unwrap();
    assert_eq!(
        (exposition.unreadable.len(), exposition.unreadable_count),
        (100, 130)
    );
    assert_eq!(exposition.unreadable[0].text, "é".repeat(200));
}

#[test]
fn a_body_that_is_not_prometheus_text_is_refused_with_the_cause() {
    let refusal = |body: &[u8]| read(body).unwrap_err();
    assert_eq!(
        refusal(b"\xef\xbb\xbf\n<!DOCTYPE html>\nStatus 502\n"),
        Unreadable::Html
    );
    assert_eq!(refusal(b"\x1f\x8b\x08\x00\x00\x00"), Unreadable::Binary);
    assert_eq!(refusal(b"\xff\xfeu\0p\0 \x001\0\n\0"), Unreadable::Binary);
    assert!(matches!(
        refusal(b"Bad gateway\nStatus 502\nTry again later\n"),
        Unreadable::OtherText(_)
    ));
    assert!(
        refusal(b"{\"names\":[]}")
            .to_string()
            .starts_with("this is not Prometheus text (line 1 is")
    );
}

#[test]
fn an_empty_body_reports_nothing() {
    assert_eq!(observe(""), Observed::default());
}

fn fragment() -> impl Strategy<Value = Vec<u8>> {
    let pieces = vec![
        "\nft_invocations_total{method=\"",
        "\nresilience4j_retry_calls_total{kind=\"failed_with_retry\",name=\"",
        "\nenvoy_cluster_x_upstream_rq_retry{cluster_name=\"",
        "\nhttp_server_requests_seconds_bucket{status=\"200\",le=\"",
        "\nenvoy_cluster_grpc_14{cluster_name=\"outbound|80||",
        "\nenvoy_cluster_upstream_rq{response_code=\"429\",cluster_name=\"outbound|80||",
        "\nistio_requests_total{reporter=\"source\",response_code=\"0\",destination_service=\"",
        "\nhttp_server_requests_seconds_count{status=\"200\",uri=\"/health/",
        ".svc",
        "\n# TYPE m gauge\n",
        "\"} ",
        "\"} 9e15\n",
        "\"} -1\n",
        "\"} NaN\n",
        "\\",
        "é",
        "1",
    ];
    prop_oneof![
        4 => select(pieces).prop_map(|piece| piece.as_bytes().to_vec()),
        1 => prop::collection::vec(any::<u8>(), 0..8),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_label_value_comes_back_as_it_was(
        chars in prop::collection::vec(
            prop_oneof![any::<char>(), select("\\\"\n\r\t ,={}#snqceb".chars().collect::<Vec<_>>())],
            0..24,
        ),
    ) {
        let value = String::from_iter(chars);
        let written = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let body = format!("m{{a=\"{written}\",b=\"{written}\"}} 1\n");
        prop_assert_eq!(samples(&body), [format!("m a=<{value}> b=<{value}> 1")]);
    }

    #[test]
    fn no_bytes_cause_a_panic(
        noise in prop::collection::vec(any::<u8>(), 0..200),
        bodies in prop::collection::vec(prop::collection::vec(fragment(), 0..40), 2),
        attempts in any::<Option<u32>>(),
    ) {
        let mut previous = CounterDeltas::default();
        let policy = attempts.map(policy_with_attempts);
        let context = Context { policy: policy.as_ref(), path: "/metrics" };
        for body in bodies.iter().map(|fragments| fragments.concat()).chain([noise]) {
            if let Ok(exposition) = read(&body) {
                exposition.observed(context);
                previous.advance(exposition).observed(context);
            }
        }
    }
}
