//! `make demo`: a cache stampede three ways, then a tour of each pattern, on a server of its own.

mod stampede;
mod tour;

fn main() {
    let server = kit::Server::start();
    stampede::run(&server);
    tour::run(&server);
}
