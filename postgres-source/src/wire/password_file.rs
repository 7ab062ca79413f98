//! libpq's `.pgpass`.

/// The password on the first line that matches the host, the port, the database and the user.
pub(super) fn password_in(lines: &str, login: [&str; 4]) -> Option<String> {
    lines.lines().filter(|line| !line.starts_with('#')).map(fields_of).find_map(|fields| {
        let matches = fields.iter().zip(login).all(|(field, own)| field == "*" || field == own);
        fields.into_iter().nth(4).filter(|_| matches)
    })
}

fn fields_of(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(letters.next().unwrap_or(letter)),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}
