//! The README's chart: a panel of bars for each main workload.

use std::fmt::{self, Write};

use clap::ValueEnum;

use super::{machine, rounded};
use crate::catalog::{StoreName, Workload};
use crate::job::Measurement;
use crate::results::Results;

const PANELS: [(Workload, &str); 6] = [
    (Workload::Stage, "rows with a unique and a plain index"),
    (Workload::StageCommit, "the same, until durable"),
    (Workload::Append, "puts in key order"),
    (Workload::Scatter, "puts in random order"),
    (Workload::Hit, "gets of present keys"),
    (Workload::Scan, "everything in key order"),
];

const MARGIN: usize = 20;
const HEADER_HEIGHT: usize = 70;
const FOOTER_HEIGHT: usize = 44;
const PANEL_WIDTH: usize = 430;
const LABEL_WIDTH: usize = 135;
const LONGEST_BAR: f64 = 230.0;
const ROW_HEIGHT: usize = 18;

const INK: &str = "#1f2328";
const FAINT_INK: &str = "#59636e";
const OURS: &str = "#0b69c7";
const UNDOES: &str = "#6e7781";
const CANNOT_UNDO: &str = "#c4cad1";

/// A store and its median round, or nothing if it failed.
type Bar<'a> = (StoreName, Option<&'a Measurement>);

pub fn chart(results: &Results) -> Result<String, fmt::Error> {
    let panels = PANELS.iter().map(|&(workload, about)| (workload, about, bars(results, workload)));
    let panels: Vec<_> = panels.filter(|(_, _, bars)| !bars.is_empty()).collect();
    let panel_height = (panels.iter().map(|(_, _, bars)| bars.len()).max().unwrap_or(0) + 2) * ROW_HEIGHT + 6;
    let footer_top = HEADER_HEIGHT + panels.len().div_ceil(2) * panel_height;
    let (width, height) = (2 * (MARGIN + PANEL_WIDTH), footer_top + FOOTER_HEIGHT);

    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">"#
    )?;
    writeln!(svg, r#"<title>Overspill and other embedded stores, in millions of rows a second</title>"#)?;
    writeln!(svg, r#"<rect width="{width}" height="{height}" rx="6" fill="white"/>"#)?;
    writeln!(svg, r#"<text x="{MARGIN}" y="30" font-size="17" font-weight="bold">Millions of rows a second</text>"#)?;
    if let Some(sample) = results.samples().next() {
        let (memory, machine) = (sample.setup.memory_mib, machine().replace(['&', '<'], " "));
        let about = format!("One transaction, {memory} MiB for each store, {machine}. Each panel has its own scale.");
        writeln!(svg, r#"<text x="{MARGIN}" y="49" fill="{FAINT_INK}">{about}</text>"#)?;
    }
    for (place, (workload, about, bars)) in panels.iter().enumerate() {
        let (x, y) = (MARGIN + place % 2 * PANEL_WIDTH, HEADER_HEIGHT + place / 2 * panel_height);
        writeln!(svg, r#"<g transform="translate({x} {y})">"#)?;
        writeln!(svg, r#"<text y="12" font-size="13"><tspan font-weight="bold">{workload}:</tspan> {about}</text>"#)?;
        draw_bars(&mut svg, bars)?;
        writeln!(svg, "</g>")?;
    }
    draw_legend(&mut svg, footer_top)?;
    writeln!(svg, "</svg>")?;
    Ok(svg)
}

/// Fastest first.
fn bars(results: &Results, workload: Workload) -> Vec<Bar<'_>> {
    let stores = StoreName::value_variants().iter().filter(|&&store| store == StoreName::Overspill || store.is_peer());
    let mut bars: Vec<Bar> = stores
        .filter(|&&store| results.of(store, workload).next().is_some())
        .map(|&store| (store, results.summary(store, workload).map(|summary| summary.median)))
        .collect();
    bars.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
    bars
}

fn rate(bar: &Bar) -> f64 {
    bar.1.map_or(0.0, Measurement::rate)
}

fn draw_bars(svg: &mut String, bars: &[Bar]) -> fmt::Result {
    let fastest = bars.iter().map(rate).fold(f64::MIN_POSITIVE, f64::max);
    for (place, bar @ (store, measurement)) in bars.iter().enumerate() {
        let (top, length) = (22 + place * ROW_HEIGHT, rate(bar) / fastest * LONGEST_BAR);
        let (baseline, label_end, figure_start) = (top + 11, LABEL_WIDTH - 6, LABEL_WIDTH as f64 + length + 5.0);
        let (colour, weight) = match store {
            StoreName::Overspill => (OURS, "bold"),
            peer if peer.undoes_statements() => (UNDOES, "normal"),
            _ => (CANNOT_UNDO, "normal"),
        };
        let figure = measurement.map_or("fails".into(), |it| rounded(it.rate() / 1e6) + it.extent.mark());
        writeln!(
            svg,
            r#"<text x="{label_end}" y="{baseline}" text-anchor="end" font-weight="{weight}">{store}</text>"#
        )?;
        writeln!(svg, r#"<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="13" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{figure_start:.1}" y="{baseline}" font-weight="{weight}">{figure}</text>"#)?;
    }
    Ok(())
}

fn draw_legend(svg: &mut String, top: usize) -> fmt::Result {
    let keys = [(OURS, "Overspill, encryption on"), (UNDOES, "can undo a statement"), (CANNOT_UNDO, "cannot")];
    for (place, (colour, meaning)) in keys.iter().enumerate() {
        let x = MARGIN + place * 180;
        writeln!(svg, r#"<rect x="{x}" y="{top}" width="12" height="12" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="{}">{meaning}</text>"#, x + 17, top + 10)?;
    }
    let marks = "† Stopped early and credited with its rate so far. ‡ On the rows that it had loaded by then.";
    writeln!(svg, r#"<text x="{MARGIN}" y="{}" fill="{FAINT_INK}">{marks}</text>"#, top + 30)
}
