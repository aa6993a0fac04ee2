//! What the blocks need to know about the rows that pass through them. It is worked out once for
//! each kind of layer.

use crate::Config;
use crate::config::{Heads, LayerAttention, Rope};
use crate::kernels::{Angles, Attention, DeviceOf, Kernels, Matrix, upload};
use crate::tree::{PrefixTree, Slot};

pub struct Rows<K: Kernels> {
    pub heads: Heads,
    angles: Vec<Angles<K>>,
    plans: Vec<K::Attention>,
    /// For each layer, the positions of its own in those two lists.
    of_layer: Vec<(Option<usize>, usize)>,
}

/// The position of `value` among the `distinct` ones, to which it is added if it is new.
fn position_among<T: PartialEq>(distinct: &mut Vec<T>, value: T) -> usize {
    distinct.iter().position(|known| *known == value).unwrap_or_else(|| {
        distinct.push(value);
        distinct.len() - 1
    })
}

impl<K: Kernels> Rows<K> {
    pub fn new(config: &Config, tree: &PrefixTree, slots: &[Slot], device: &DeviceOf<K>) -> Self {
        let (heads, mut ropes, mut windows) = (config.heads, Vec::new(), Vec::new());
        let of_layer = config.attention.iter().map(|LayerAttention { window, rope }| {
            let rope = rope.as_ref().map(|rope| position_among(&mut ropes, rope));
            (rope, position_among(&mut windows, *window))
        });
        let of_layer = of_layer.collect();
        let angles = |Rope { frequencies, magnitude, .. }: &Rope| {
            let positions = slots.iter().map(|&slot| tree.node(slot).position as f32);
            let angles =
                positions.flat_map(|at| frequencies.iter().map(move |frequency| at * frequency));
            let (sin, cos) = angles
                .map(f32::sin_cos)
                .map(|(sin, cos)| (sin * magnitude, cos * magnitude))
                .unzip();
            let shape = [slots.len(), frequencies.len()];
            Angles { cos: upload(cos, shape, device), sin: upload(sin, shape, device) }
        };
        let plan = |window| K::Attention::plan(tree, slots, heads, window, device);
        Self {
            heads,
            angles: ropes.into_iter().map(angles).collect(),
            plans: windows.into_iter().map(plan).collect(),
            of_layer,
        }
    }

    pub fn attention(&self, layer: usize) -> &K::Attention {
        &self.plans[self.of_layer[layer].1]
    }

    /// The rope of `layer`, if it has one.
    pub fn angles(&self, layer: usize) -> Option<&Angles<K>> {
        self.of_layer[layer].0.map(|own| &self.angles[own])
    }

    /// The gradient of a rotation is the rotation by the opposite angles.
    pub fn rotate_backward(&self, layer: usize, gradient: Matrix<K>) -> Matrix<K> {
        let Some(Angles { cos, sin }) = self.angles(layer) else { return gradient };
        K::rotate(gradient, &Angles { cos: cos.clone(), sin: -sin.clone() }, self.heads)
    }
}
