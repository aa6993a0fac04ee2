//! Large products in bf16, which libraries compute: cubek, or on request cuBLASLt.
//!
//! Burn's autotuning is not used, since it compiles dozens of kernels for each shape.

use burn_cubecl::CubeRuntime;
use cubek::matmul::components::tile::TileMatmulKind;
use cubek::matmul::definition::{MatmulElems, MatmulGlobalElems};
use cubek::matmul::launch::{Strategy, launch_ref};
use cubek::matmul::routines::BlueprintStrategy;
use cubek::matmul::routines::double_buffering::DoubleBufferingArgs;
use cubek::matmul::routines::ordered_double_buffering::OrderedSelectionArgs;
use cubek::std::InputBinding;

use super::buffer::{Buffer, Operand};
use super::variants::{Products, Variants};

/// Writes `left · right` to `out`.
pub fn multiply<R: CubeRuntime>(left: Operand<R>, right: Operand<R>, out: &Buffer<R>) {
    let products = Variants::current().products;
    #[cfg(feature = "cuda")]
    if products == Products::CublasLt && super::cublaslt::multiply(&left, &right, out) {
        return;
    }
    let [left, right] = [left, right].map(|factor| factor.into_matrix().into_primitive().tensor());
    let launch = |strategy: &Strategy| {
        let mut types = MatmulElems::from_globals(&MatmulGlobalElems {
            lhs: left.dtype.into(),
            rhs: right.dtype.into(),
            out: out.dtype().into(),
        });
        let [left, right] = [&left, &right]
            .map(|factor| InputBinding::new(factor.clone().binding(), factor.dtype.into()));
        launch_ref(strategy, out.client(), left, right, out.0.clone().binding(), &mut types)
    };
    // A double-buffered kernel declines some shapes, and the default takes all.
    if double_buffered(products).is_none_or(|strategy| launch(&strategy).is_err()) {
        launch(&Strategy::default()).unwrap_or_else(|error| panic!("{error}"));
    }
}

fn double_buffered(products: Products) -> Option<Strategy> {
    let tile_matmul = TileMatmulKind::Cmma;
    match products {
        Products::Simple | Products::CublasLt => None,
        Products::Double => {
            let settings = DoubleBufferingArgs { specialized: false, tile_matmul };
            Some(Strategy::DoubleCyclicCmma(BlueprintStrategy::Inferred(settings)))
        }
        Products::Ordered => {
            let settings = OrderedSelectionArgs {
                partition_k: Some(2),
                row_count: Some(4),
                rows_per_plane: Some(2),
                tile_matmul,
            };
            Some(Strategy::OrderedDoubleCmma(BlueprintStrategy::Inferred(settings)))
        }
    }
}
