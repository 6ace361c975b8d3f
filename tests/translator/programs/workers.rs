// Threads, a channel, a panic that unwinds, and a stack overflow that the runtime's own handler reports.
use std::{collections::BTreeMap, sync::mpsc, thread};

fn descend(depth: u64) -> u64 {
    let frame = [depth; 64];
    if depth == u64::MAX { 0 } else { descend(depth + 1) + frame[(depth % 64) as usize] }
}

fn main() {
    let (sender, receiver) = mpsc::channel();
    for id in 0..4u64 {
        let sender = sender.clone();
        thread::spawn(move || sender.send((id, (0..10_000).map(|i| i * id % 7).sum::<u64>())).unwrap());
    }
    drop(sender);
    println!("{:?}", receiver.iter().collect::<BTreeMap<_, _>>());
    println!("{}", thread::spawn(|| panic!("planned")).join().is_err());
    println!("{}", descend(0));
}
