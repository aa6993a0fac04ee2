//! The choices among kernels that only a measurement can settle. They are read from the
//! environment, so that one binary can compare them.

use std::env;
use std::sync::OnceLock;

const PRODUCTS: &str = "INOCULATE_GPU_PRODUCTS";
const KEY_SPLITS: &str = "INOCULATE_GPU_KEY_SPLITS";

#[derive(Clone, Copy)]
pub struct Variants {
    pub products: Products,
    /// The most cubes among which a decoding sequence's keys are split.
    pub key_splits: usize,
}

/// What computes large products in bf16.
#[derive(Clone, Copy, PartialEq)]
pub enum Products {
    /// cubek's kernel with one stage.
    Simple,
    /// cubek's kernels that load one stage while they multiply the other.
    Double,
    Ordered,
    CublasLt,
}

impl Variants {
    pub fn read() -> Result<Self, String> {
        let products = match env::var(PRODUCTS).as_deref().unwrap_or("simple") {
            "simple" => Products::Simple,
            "double" => Products::Double,
            "ordered" => Products::Ordered,
            "cublaslt" => Products::CublasLt,
            _ => return Err(format!("{PRODUCTS} must be simple, double, ordered or cublaslt")),
        };
        match env::var(KEY_SPLITS).map_or(Ok(32), |text| text.parse()) {
            Ok(key_splits @ 1..) => Ok(Self { products, key_splits }),
            _ => Err(format!("{KEY_SPLITS} must be a whole number above 0")),
        }
    }

    pub fn current() -> Self {
        static CURRENT: OnceLock<Variants> = OnceLock::new();
        *CURRENT.get_or_init(|| Self::read().expect("they were read when the device was probed"))
    }
}
