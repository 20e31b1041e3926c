//! Sets how the injector is linked.

fn main() {
    // Our own calls of `dlsym` must reach our stand-in directly. Through another preloaded library's, they would
    // seem to be that library's, and we would keep CUPTI from ourselves.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");
    println!("cargo::rerun-if-changed=build.rs");
}
