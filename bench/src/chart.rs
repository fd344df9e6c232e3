//! The results as an SVG image: a panel of bars for each comparison, two panels abreast.

use crate::results::{Comparison, Results};
use crate::table::figure;
use crate::targets::{OUR_BROKER, OUR_CLIENT};

const PANEL_WIDTH: usize = 460;
const HEADING_HEIGHT: usize = 56;
const ROW_HEIGHT: usize = 20;
const BAR_LEFT: f64 = 116.0;
const BAR_WIDTH: f64 = 260.0;

pub fn draw(results: &Results) -> String {
    let (mut panels, mut top) = (String::new(), 0);
    for pair in results.0.chunks(2) {
        for (column, comparison) in pair.iter().enumerate() {
            panels +=
                &format!("<g transform='translate({} {top})'>\n{}</g>\n", column * PANEL_WIDTH, panel(comparison));
        }
        top += HEADING_HEIGHT + ROW_HEIGHT * pair.iter().map(|panel| panel.contenders.len()).max().unwrap_or(0);
    }
    let (width, height) = (2 * PANEL_WIDTH, top + ROW_HEIGHT);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12' fill='#1f2328'>\n<title>Benchmark medians</title>\n\
         <rect width='{width}' height='{height}' fill='#fff'/>\n{panels}</svg>\n"
    )
}

fn panel(comparison: &Comparison) -> String {
    let metric = comparison.headline();
    let direction = if metric.higher_is_better() { "higher" } else { "lower" };
    let mut svg = format!(
        "<text x='16' y='30' font-size='13' font-weight='bold'>{}</text>\n\
         <text x='16' y='46' fill='#59636e'>{}, {direction} is better</text>\n",
        comparison.title(),
        metric.label()
    );
    let ranking = comparison.ranking();
    let longest = ranking.iter().map(|&(_, median)| median).fold(f64::MIN_POSITIVE, f64::max);
    for (row, (name, median)) in ranking.into_iter().enumerate() {
        let (top, length) = (HEADING_HEIGHT + row * ROW_HEIGHT, (median / longest * BAR_WIDTH).max(1.0));
        let (baseline, value_left) = (top + 11, BAR_LEFT + length + 6.0);
        let colour = if [OUR_CLIENT, OUR_BROKER].contains(&name) { "#e8590c" } else { "#9aa4af" };
        svg += &format!(
            "<text x='16' y='{baseline}'>{name}</text>\
             <rect x='{BAR_LEFT}' y='{top}' width='{length:.1}' height='14' fill='{colour}'/>\
             <text x='{value_left:.1}' y='{baseline}'>{}</text>\n",
            figure(median)
        );
    }
    svg
}
