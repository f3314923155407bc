//! The text of a user's SQL: made fit to stand inside our own statement, and searched for the tables that it names.

use crate::dialect::Engine;

/// `sql` in parentheses, less a final semicolon.
///
/// A second statement or a stray parenthesis is refused: it would cut a split's own condition off from the rest.
pub(crate) fn enclose(engine: Engine, sql: &str) -> Result<String, &'static str> {
    let (mut at, mut depth, mut end) = (0, 0u32, None);
    while let Some(next) = sql[at..].chars().next() {
        if let Some(length) = comment(engine, &sql[at..])? {
            at += length;
            continue;
        }
        match next {
            ';' => end = end.or(Some(at)),
            _ if next.is_whitespace() => {}
            _ if end.is_some() => return Err("holds more than one statement"),
            '(' => depth += 1,
            ')' => depth = depth.checked_sub(1).ok_or("closes a parenthesis that it did not open")?,
            _ => {}
        }
        at += token(engine, &sql[at..]).ok_or("leaves a quote open")?;
    }
    if depth > 0 {
        return Err("leaves a parenthesis open");
    }
    // The line end closes a trailing comment.
    Ok(format!("({}\n)", &sql[..end.unwrap_or(sql.len())]))
}

/// The names that stand where a query takes a table, as they are written. Not all need be tables.
pub(crate) fn table_names(engine: Engine, mut sql: &str) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    // For each open parenthesis, whether the text around it is a list of tables.
    let mut outer = Vec::new();
    let mut in_list = false;
    let mut expects_table = false;
    while !sql.is_empty() {
        let comment = comment(engine, sql).ok().flatten();
        let (word, rest) = sql.split_at(comment.or_else(|| token(engine, sql)).unwrap_or(sql.len()));
        sql = rest;
        if comment.is_some() || word.trim().is_empty() {
            continue;
        }
        match word.to_ascii_uppercase().as_str() {
            "FROM" | "JOIN" | "STRAIGHT_JOIN" | "TABLE" => in_list = true,
            "," => {}
            "(" => outer.push(std::mem::replace(&mut in_list, expects_table)),
            ")" => in_list = outer.pop().unwrap_or_default(),
            "SELECT" | "WITH" | "WHERE" | "GROUP" | "HAVING" | "WINDOW" | "ORDER" | "LIMIT" => in_list = false,
            _ => {
                if expects_table {
                    let table = rest.strip_prefix('.').and_then(|table| token(engine, table));
                    names.push(format!("{word}{}", &rest[..table.map_or(0, |length| 1 + length)]));
                }
                expects_table = false;
                continue;
            }
        }
        expects_table = in_list && word != ")";
    }
    names
}

/// The length of the comment that starts `sql`, if one does.
fn comment(engine: Engine, sql: &str) -> Result<Option<usize>, &'static str> {
    if (engine.starts_line_comment)(sql) {
        return Ok(Some(sql.find('\n').unwrap_or(sql.len())));
    }
    if !sql.starts_with("/*") {
        return Ok(None);
    }
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match sql.as_bytes().get(at..at + 2).ok_or("leaves a comment open")? {
            b"*/" => (at, depth) = (at + 2, depth - 1),
            b"/*" if engine.nests_comments => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }
    Ok(Some(at))
}

/// The length of the quoted text, word or single character that starts `sql`.
fn token(engine: Engine, sql: &str) -> Option<usize> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    match sql.as_bytes() {
        [b'e' | b'E', b'\'', ..] if !engine.has_backslash_escapes => Some(1 + quoted(&sql[1..], true)?),
        _ if sql.starts_with(engine.quote) => quoted(sql, false),
        [b'\'' | b'"', ..] => quoted(sql, engine.has_backslash_escapes),
        [b'$', ..] if engine.has_dollar_quotes && sql[1..].trim_start_matches(in_word).starts_with('$') => {
            let tag = &sql[..sql[1..].find('$')? + 2];
            Some(sql[tag.len()..].find(tag)? + 2 * tag.len())
        }
        _ if sql.starts_with(in_word) => Some(sql.find(|c| !in_word(c) && c != '$').unwrap_or(sql.len())),
        _ => sql.chars().next().map(char::len_utf8),
    }
}

fn quoted(sql: &str, backslash_escapes: bool) -> Option<usize> {
    let bytes = sql.as_bytes();
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            b'\\' if backslash_escapes => at += 2,
            byte if byte != bytes[0] => at += 1,
            _ if bytes.get(at + 1) == Some(&bytes[0]) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mysql::MYSQL;
    use crate::postgres::POSTGRES;

    #[test]
    fn only_a_final_semicolon_is_removed() {
        for (engine, sql, kept) in [
            (POSTGRES, "a = 1; -- it's done;", "a = 1"),
            (POSTGRES, "a = ';--' -- (", "a = ';--' -- ("),
            (POSTGRES, "a = $x$;$$)$x$ AND b$1$ ? 'é\\';\n", "a = $x$;$$)$x$ AND b$1$ ? 'é\\'"),
            (POSTGRES, r"a = E'''\';' /* /* ; */ ) */", r"a = E'''\';' /* /* ; */ ) */"),
            (MYSQL, r"`a;` = 'x\';' AND b = (1--1); # (", r"`a;` = 'x\';' AND b = (1--1)"),
        ] {
            assert_eq!(enclose(engine, sql), Ok(format!("({kept}\n)")));
        }
    }

    #[test]
    fn tables_are_found_in_lists_joins_and_subqueries() {
        let sql = "SELECT a, 'FROM b' FROM /* c */ d x, `e`.`f` JOIN (g, h) ON i IN (j, k), (SELECT l, m FROM n) o \
                   WHERE EXISTS (select 1 from p) ORDER BY q, r";
        assert_eq!(table_names(MYSQL, sql), ["d", "`e`.`f`", "g", "h", "n", "p"]);
    }

    #[test]
    fn text_that_would_leave_its_parentheses_is_refused() {
        for sql in ["a) OR (b", "(a", "a; SELECT 1", "a = 'x", "a /* b"] {
            assert!(enclose(POSTGRES, sql).is_err() && enclose(MYSQL, sql).is_err(), "{sql}");
        }
    }
}
