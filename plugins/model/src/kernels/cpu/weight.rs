//! Products with a frozen matrix, forward and backward, from its packed form.

use std::sync::OnceLock;

use burn_flex::{Flex, FlexDevice};
use rayon::prelude::*;

use super::dots;
use super::packed::{Packed, get_or_pack};
use super::product::Product;
use super::strip::Format;
use super::values::{Matrix, Values};
use crate::kernels::layers::Weight;
use crate::kernels::transfer::widen_one;

/// With `BF16`, inputs are rounded to bf16, provided that bf16 holds the weights exactly.
pub struct PackedWeight<const BF16: bool> {
    forward: Packed,
    /// The transpose. It is packed on the first backward pass, so only training needs its memory.
    backward: OnceLock<Packed>,
}

impl<const BF16: bool> PackedWeight<BF16> {
    /// The format for weights that bf16 holds exactly.
    const PAIRS: Format = if BF16 { Format::DepthPairs } else { Format::ColumnPairs };

    /// `Wᵀ`, which the forward pass multiplies by.
    pub fn packed(&self) -> &Packed {
        &self.forward
    }

    pub fn transpose(&self) -> &Packed {
        get_or_pack(&self.backward, || {
            let ([inputs, outputs], format) = (self.forward.shape(), self.forward.format());
            Packed::new([outputs, inputs], format, |output, input| {
                self.forward.value(input, output)
            })
        })
    }
}

impl<const BF16: bool> Weight<Flex> for PackedWeight<BF16> {
    fn new(values: Matrix) -> Self {
        let ([outputs, inputs], values) = (values.dims(), Values::of(values));
        let values = &values[..];
        let format = match values.iter().fold(0, |bits, value| bits | value.to_bits()) & 0xffff {
            0 => Self::PAIRS,
            _ => Format::F32,
        };
        let value = |input, output| values[output * inputs + input];
        Self { forward: Packed::new([inputs, outputs], format, value), backward: OnceLock::new() }
    }

    fn from_bf16(bytes: Vec<u8>, [outputs, inputs]: [usize; 2], _: &FlexDevice) -> Self {
        let stored = bytes.as_chunks().0;
        let value = |input, output| widen_one(stored[output * inputs + input]);
        let forward = Packed::new([inputs, outputs], Self::PAIRS, value);
        Self { forward, backward: OnceLock::new() }
    }

    fn forward(&self, x: Matrix) -> Matrix {
        multiply(x, &self.forward)
    }

    fn backward(&self, gradient: Matrix) -> Matrix {
        multiply(gradient, self.transpose())
    }

    fn rows(&self, rows: &[usize]) -> Matrix {
        let mut out = Values::blank(rows.len(), self.forward.shape()[0]);
        out.each_row().zip(rows).for_each(|((_, values), &row)| {
            for (input, value) in values.iter_mut().enumerate() {
                *value = self.forward.value(input, row);
            }
        });
        out.into()
    }
}

/// `x · packed`.
fn multiply(x: Matrix, packed: &Packed) -> Matrix {
    let mut x = Values::of(x);
    if packed.format() == Format::DepthPairs {
        let mut pairs = Values::blank(x.rows(), x.width().div_ceil(2));
        pairs.each_row().for_each(|(row, pairs)| dots::round(x.row(row), pairs));
        x = pairs;
    }
    let mut out = Values::blank(x.rows(), packed.shape()[1]);
    Product::packed(x.view(), packed).write_parallel(&mut out);
    out.into()
}

#[cfg(test)]
mod tests {
    use std::io::{self, Write};

    use half::bf16;

    use super::*;
    use crate::kernels::{download, upload};

    #[test]
    fn a_rounding_weight_multiplies_as_the_exact_one_does_the_rounded_input() {
        if !dots::available() {
            // Unlike `eprintln!`, this is not captured by the test harness.
            let line = "skipped: products in bf16, since this processor lacks the instructions";
            return writeln!(io::stderr(), "{line}").unwrap();
        }
        // Too many bits for bf16, and too few for the order of a sum to matter.
        let inputs = |count| Vec::from_iter((0..count).map(|at| (at * at % 1021) as f32 - 510.0));
        let rounded = |value| bf16::from_f32(value).to_f32();
        for (rows, shape) in [(1, [1, 1]), (7, [70, 33]), (13, [64, 16]), (100, [131, 3075])] {
            let weights = Vec::from_iter((0..shape[0] * shape[1]).map(|at| (at % 7) as f32 - 3.0));
            let weights = upload(weights, shape, &FlexDevice);
            let exact = PackedWeight::<false>::new(weights.clone());
            let rounding = PackedWeight::<true>::new(weights);
            let [(gradient, rounded_gradient), (x, rounded_x)] = shape.map(|width| {
                let matrix = |values| upload(values, [rows, width], &FlexDevice);
                let values = inputs(rows * width);
                (matrix(values.clone()), matrix(values.into_iter().map(rounded).collect()))
            });
            assert_eq!(download(rounding.forward(x)), download(exact.forward(rounded_x)));
            assert_eq!(
                download(rounding.backward(gradient)),
                download(exact.backward(rounded_gradient))
            );
            let last = [shape[0] - 1];
            assert_eq!(download(rounding.rows(&last)), download(exact.rows(&last)));
        }
    }
}
