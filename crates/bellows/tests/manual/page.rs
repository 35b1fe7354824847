//! What the tests read of a page of Markdown.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::{files, repository};

#[derive(Default)]
pub struct Page {
    /// From the root of the repository.
    pub name: String,
    pub links: Vec<String>,
    pub headings: Vec<String>,
    pub blocks: Vec<Block>,
    pub spans: Vec<Span>,
}

/// A block of code.
#[cfg_attr(not(feature = "kwok"), allow(dead_code, reason = "the examples need kwok"))]
pub struct Block {
    pub language: String,
    pub text: String,
}

/// Code within a line.
pub struct Span {
    pub text: String,
    /// The heading above it.
    pub section: String,
    /// The number of the table row that it is in, counted through the page, and of its column.
    pub cell: Option<(usize, usize)>,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let root = repository();
        let top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"];
        let paths =
            top.map(|name| root.join(name)).into_iter().chain(files(&root.join("docs"), "md"));
        paths.map(|path| Self::read(path.strip_prefix(&root).unwrap().to_str().unwrap())).collect()
    }

    pub fn read(name: &str) -> Self {
        let text = std::fs::read_to_string(repository().join(name)).unwrap();
        let mut page = Self { name: name.to_owned(), ..Self::default() };
        let (mut rows, mut column) = (0, None);
        let mut events = Parser::new_ext(&text, Options::ENABLE_TABLES);
        while let Some(event) = events.next() {
            match event {
                Event::Start(Tag::Heading { .. }) => page.headings.push(text_within(&mut events)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let language = match kind {
                        CodeBlockKind::Fenced(language) => language.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    page.blocks.push(Block { language, text: text_within(&mut events) });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::TableRow) => (rows, column) = (rows + 1, Some(0)),
                Event::End(TagEnd::TableCell) => column = column.map(|it| it + 1),
                Event::End(TagEnd::TableRow) => column = None,
                Event::Code(code) => page.spans.push(Span {
                    text: code.to_string(),
                    section: page.headings.last().cloned().unwrap_or_default(),
                    cell: column.map(|column| (rows, column)),
                }),
                _ => {}
            }
        }
        page
    }

    pub fn path(&self) -> PathBuf {
        repository().join(&self.name)
    }

    /// The provider that the page is about, if it is about one.
    pub fn provider(&self) -> Option<&str> {
        Path::new(self.name.strip_prefix("docs/providers/")?).file_stem()?.to_str()
    }
}

/// Reads to the end of the heading or the block that has just begun.
fn text_within(events: &mut Parser<'_>) -> String {
    let within =
        events.take_while(|it| !matches!(it, Event::End(TagEnd::Heading(_) | TagEnd::CodeBlock)));
    let texts = within.filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.to_string()),
        _ => None,
    });
    texts.collect()
}
