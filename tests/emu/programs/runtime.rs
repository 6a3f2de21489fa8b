// Rust's standard library: threads, channels, unwinding, hashing and files.
use std::{collections::HashMap, fs, panic, sync::mpsc, thread, time};

fn main() {
    let (sender, receiver) = mpsc::channel();
    for number in 1..=8u64 {
        let sender = sender.clone();
        thread::spawn(move || sender.send((number, number * number)).unwrap());
    }
    drop(sender);
    let squares: HashMap<u64, u64> = receiver.iter().collect();
    assert_eq!(squares.values().sum::<u64>(), 204);

    assert!(thread::spawn(|| panic::resume_unwind(Box::new(()))).join().is_err());

    let (start, pause) = (time::Instant::now(), time::Duration::from_millis(2));
    thread::sleep(pause);
    assert!(start.elapsed() >= pause);

    fs::write("first", "text").unwrap();
    fs::copy("first", "second").unwrap();
    assert_eq!(fs::read_to_string("second").unwrap(), "text");
    println!("ok");
}
