//! Adds up a file that has one number on each line.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("name a file")?;
    let text = std::fs::read_to_string(path)?;
    let total: i64 = text.lines().map(str::parse::<i64>).sum::<Result<_, _>>()?;
    println!("{total}");
    Ok(())
}
