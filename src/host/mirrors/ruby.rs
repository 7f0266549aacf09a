//! The sources in RubyGems' settings.

use super::reader::{Reader, unquoted};

pub fn gemrc(reader: &mut Reader) {
    let mut sources = String::new();
    for file in ["/etc/gemrc", "~/.gemrc"] {
        let text = reader.text(file);
        let list = text.lines().skip_while(|line| line.trim() != ":sources:").skip(1);
        let entries = list.map_while(|line| line.trim().strip_prefix("- "));
        let urls: Vec<_> = entries.filter_map(|url| reader.url(unquoted(url))).collect();
        if !urls.is_empty() {
            sources = format!(":sources:\n- {}\n", urls.join("\n- "));
        }
    }
    reader.give(".gemrc", sources, "{}\n");
}
