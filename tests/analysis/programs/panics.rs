// Threads, closures, trait objects, a panic that is caught, and a future that is polled.
use std::collections::BTreeMap;
use std::future::Future;
use std::pin::Pin;
use std::sync::{mpsc, Arc};
use std::task::{Context, Poll, Wake};

struct Ignore;
impl Wake for Ignore {
    fn wake(self: Arc<Self>) {}
}

struct Countdown(u32);
impl Future for Countdown {
    type Output = ();
    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        self.0 -= 1;
        if self.0 == 0 { Poll::Ready(()) } else { Poll::Pending }
    }
}

#[inline(never)]
fn descend(levels: u32) -> String {
    let name = format!("level {levels}");
    if levels == 0 {
        std::panic::resume_unwind(Box::new(name));
    }
    descend(levels - 1) + &name
}

fn main() {
    let (sender, receiver) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        for round in 0..5 {
            sender.send((round, std::panic::catch_unwind(|| descend(round)).is_err())).unwrap();
        }
    });
    let results: BTreeMap<_, _> = receiver.iter().collect();
    worker.join().unwrap();

    let mut task: Pin<Box<dyn Future<Output = ()>>> = Box::pin(async { Countdown(results.len() as u32).await });
    let waker = Arc::new(Ignore).into();
    while task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {}
}
