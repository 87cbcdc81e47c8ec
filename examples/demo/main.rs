//! `make demo`: a cache stampede and an outage, then a tour of each pattern, on a server of its own.

mod outage;
mod stampede;
mod tour;

fn main() {
    let server = kit::Server::start();
    stampede::run(&server);
    outage::run(&server);
    tour::run(&server);
}
