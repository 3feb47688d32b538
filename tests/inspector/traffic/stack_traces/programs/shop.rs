fn price_of(fruit: &str) -> u32 {
    fruit.parse().unwrap()
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("assert") => assert_eq!(price_of("3"), 4, "wrong price"),
        _ => println!("{}", price_of("kiwi")),
    }
}
