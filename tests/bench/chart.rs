//! Draws figures that were measured for each second of a run, as an SVG file in `target/`.

use std::path::Path;

use plotters::{coord::Shift, prelude::*};

const COLORS: [RGBColor; 4] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
];

pub struct Panel {
    pub title: &'static str,
    /// Higher values are drawn at this height.
    pub top: f64,
    pub lines: Vec<(&'static str, Vec<f64>)>,
}

fn draw_panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    panel: &Panel,
    events: &str,
) -> anyhow::Result<()> {
    let mut chart = ChartBuilder::on(area)
        .caption(panel.title, ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(45)
        .y_label_area_size(45)
        .build_cartesian_2d(0..panel.lines[0].1.len(), 0.0..panel.top)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 15))
        .y_label_formatter(&|value| format!("{value:.0}"))
        .x_desc(format!("Seconds. {events}"))
        .draw()?;
    for ((name, values), color) in panel.lines.iter().zip(COLORS) {
        let style = color.stroke_width(2);
        let points = values.iter().map(|value| value.min(panel.top)).enumerate();
        chart
            .draw_series(LineSeries::new(points, style))?
            .label(*name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 15))
        .draw()?;
    Ok(())
}

/// `events` says what happened when.
pub fn draw(name: &str, events: &str, panels: &[Panel]) -> anyhow::Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../target/{name}.svg"));
    let root = SVGBackend::new(&path, (860, 320 * panels.len() as u32)).into_drawing_area();
    root.fill(&WHITE)?;
    for (area, panel) in root.split_evenly((panels.len(), 1)).iter().zip(panels) {
        draw_panel(area, panel, events)?;
    }
    println!("\nThe chart is in target/{name}.svg.");
    Ok(root.present()?)
}
