//! Tables of a bounded length.

use crate::{Html, Render, html};

/// A column's heading, and how its cells are set.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    /// Words that may wrap.
    Text(&'a str),
    /// Names, which get a third of the width.
    Name(&'a str),
    /// A word or two that stay on one line.
    Short(&'a str),
    /// Figures, set to the right.
    Number(&'a str),
}

/// One cell, of text or of markup.
pub fn cell(value: impl Render) -> Html {
    html!("{}", value)
}

/// A table of the first `most` rows, with a note if there are more of those `things`.
pub fn table<const N: usize>(
    columns: [Column<'_>; N],
    rows: impl ExactSizeIterator<Item = [Html; N]>,
    most: usize,
    things: &str,
) -> Html {
    let columns = columns.map(|column| match column {
        Column::Text(name) => ("text", name),
        Column::Name(name) => ("name", name),
        Column::Short(name) => ("short", name),
        Column::Number(name) => ("figure", name),
    });
    let heading = |(class, name): &(&str, &str)| html!(r#"<th class="{}">{}</th>"#, class, name);
    let row = |cells: [Html; N]| {
        let cells = columns.iter().zip(cells);
        let cells = cells.map(|((class, _), it)| html!(r#"<td class="{}">{}</td>"#, class, it));
        html!("<tr>{}</tr>\n", cells.collect::<Html>())
    };
    let note = more(rows.len(), most, things);
    html!(
        r#"<div class="table"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>{}"#,
        columns.iter().map(heading).collect::<Html>(),
        rows.take(most).map(row).collect::<Html>(),
        note
    )
}

/// Says that only some of `count` things are shown, if that is so.
pub fn more(count: usize, shown: usize, things: &str) -> Option<Html> {
    (count > shown).then(|| html!("<p>These are the first {} of {} {}.</p>", shown, count, things))
}
