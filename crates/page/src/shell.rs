//! What surrounds the body of every page.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};

use crate::{Html, html};

/// The style and script of a page. Its Content-Security-Policy allows those two and no others.
pub struct Shell {
    style: String,
    script: Option<&'static str>,
}

impl Shell {
    /// A page with the common style followed by its own. Neither argument may hold outside text.
    pub fn new(style: &str, script: Option<&'static str>) -> Self {
        Self { style: [include_str!("page.css"), style].concat(), script }
    }

    /// The Content-Security-Policy. A script may ask the page's own server, and no other.
    pub fn policy(&self) -> String {
        let script = self.script.map(|it| format!("; script-src {}; connect-src 'self'", hash(it)));
        format!(
            "default-src 'none'; base-uri 'none'; form-action 'none'; style-src {}{}",
            hash(&self.style),
            script.unwrap_or_default()
        )
    }

    /// The whole page.
    pub fn around(&self, title: &str, body: &Html) -> Html {
        let script = |text: &str| html!(r#"<script type="module">{}</script>"#, Html(text.into()));
        html!(
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{}\">\
             <title>{}</title><style>{}</style>{}</head>\n<body>{}</body></html>\n",
            self.policy(),
            title,
            Html(self.style.clone()),
            self.script.map(script),
            body
        )
    }
}

fn hash(text: &str) -> String {
    // A browser turns a checkout's CRLF into LF before it takes the hash.
    let sum = digest(&SHA256, text.replace("\r\n", "\n").as_bytes());
    format!("'sha256-{}'", BASE64_STANDARD.encode(sum))
}
