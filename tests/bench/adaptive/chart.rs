//! Draws each limiter's goodput and p99 for every second of the run.

use std::path::Path;

use plotters::{coord::Shift, prelude::*};

use super::{Run, load::SECONDS};

const COLORS: [RGBColor; 4] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
];

fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    (title, top): (&str, f64),
    runs: &[Run],
    value: impl Fn(&Run, usize) -> f64,
) -> anyhow::Result<()> {
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(45)
        .build_cartesian_2d(0..SECONDS, 0.0..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .y_label_formatter(&|value| format!("{value:.0}"))
        .x_desc("Seconds. Overload begins at 20, and capacity is halved from 40 to 60.")
        .draw()?;
    for (run, color) in runs.iter().zip(COLORS) {
        let style = color.stroke_width(2);
        let points = (0..SECONDS).map(|second| (second, value(run, second).min(top)));
        chart
            .draw_series(LineSeries::new(points, style))?
            .label(run.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    Ok(())
}

pub fn draw(runs: &[Run], path: &Path) -> anyhow::Result<()> {
    let root = SVGBackend::new(path, (860, 640)).into_drawing_area();
    root.fill(&WHITE)?;
    let (upper, lower) = root.split_vertically(320);
    panel(
        &upper,
        ("Requests served each second", 500.0),
        runs,
        |run, second| run.latencies(second..second + 1).len() as f64,
    )?;
    panel(
        &lower,
        ("Their p99 in milliseconds, cut off at 600", 600.0),
        runs,
        |run, second| run.p99(second..second + 1),
    )?;
    Ok(root.present()?)
}
