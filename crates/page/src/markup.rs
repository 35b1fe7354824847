//! HTML in which text from outside stays text.

use std::fmt::{self, Display, Formatter, Write};
use std::ops::AddAssign;

use bellows_core::Sym;
use bellows_files::printable;

/// Like `format!`, but gives [`Html`] and escapes each value that is not `Html` already.
/// Quote every attribute that holds a value.
///
/// ```
/// let name = bellows_page::html!("<b>{}</b>", "a<b");
/// assert_eq!(bellows_page::html!("<p>{}</p>", name).to_string(), "<p><b>a&#60;b</b></p>");
/// ```
#[macro_export]
macro_rules! html {
    ($template:literal $(, $value:expr)* $(,)?) => {
        // With `concat!`, the template cannot name a variable, which would not be escaped.
        $crate::Html::from_template(format_args!(concat!($template) $(, $crate::Escaped(&$value))*))
    };
}

/// Markup that is safe to put into a page.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Html(pub(crate) String);

impl Html {
    #[doc(hidden)]
    pub fn from_template(filled: fmt::Arguments<'_>) -> Self {
        Self(fmt::format(filled))
    }

    /// An element that holds data for the page's script.
    pub fn data(id: &str, data: &serde_json::Value) -> Self {
        // Only `<` can end a script element early, and JSON has it only inside strings.
        let json = Self(data.to_string().replace('<', "\\u003c"));
        html!(r#"<script type="application/json" id="{}">{}</script>"#, id, json)
    }
}

impl Display for Html {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl AddAssign for Html {
    fn add_assign(&mut self, more: Self) {
        self.0.push_str(&more.0);
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

/// A value that [`html!`] takes.
pub trait Render {
    /// Writes it as markup.
    fn render(&self, f: &mut Formatter<'_>) -> fmt::Result;
}

#[doc(hidden)]
pub struct Escaped<'a>(pub &'a dyn Render);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.render(f)
    }
}

impl Render for &str {
    fn render(&self, f: &mut Formatter<'_>) -> fmt::Result {
        printable(self).chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            c => f.write_char(c),
        })
    }
}

impl Render for String {
    fn render(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.as_str().render(f)
    }
}

impl Render for Sym {
    fn render(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.as_str().render(f)
    }
}

impl<T: Render> Render for &T {
    fn render(&self, f: &mut Formatter<'_>) -> fmt::Result {
        (*self).render(f)
    }
}

impl<T: Render> Render for Option<T> {
    fn render(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.as_ref().map_or(Ok(()), |value| value.render(f))
    }
}

macro_rules! needs_no_escaping {
    ($($type:ty),*) => {$(
        impl Render for $type {
            fn render(&self, f: &mut Formatter<'_>) -> fmt::Result {
                Display::fmt(self, f)
            }
        }
    )*};
}

needs_no_escaping!(Html, u8, u32, u64, usize, f64);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_cannot_leave_an_attribute_or_turn_the_line_around() {
        let markup = html!(r#"<p title="{}">{:.1}</p>"#, "\"'><&\u{202e}", 0.25_f64 + 1.0 / 3.0);
        assert_eq!(markup.0, r#"<p title="&#34;&#39;&#62;&#60;&#38;\u{202e}">0.6</p>"#);
    }

    #[test]
    fn data_cannot_end_its_element() {
        let data = json!(["</script><!--"]);
        let markup = Html::data("a", &data).0;
        let (_, inside) = markup.strip_suffix("</script>").unwrap().split_once('>').unwrap();
        assert!(!inside.contains('<'), "{inside}");
        assert_eq!(inside.parse::<serde_json::Value>().unwrap(), data);
    }
}
