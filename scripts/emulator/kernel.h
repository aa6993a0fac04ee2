// As much of CUDA C++ as the kernels use, for the host's compiler.
#pragma once
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <bit>
#include <utility>

#include "thread.h"

static Thread* self;

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx self->index
#define blockIdx self->block
#define blockDim self->block_size
#define gridDim self->grid_size
#define dynamic_shared_mem self->shared
constexpr int warpSize = 32;

inline void wait_at_barrier(bool of_warp) {
    Thread* own = self;
    own->wait_at_barrier(of_warp);
    self = own;
}
inline void __syncthreads() { wait_at_barrier(false); }
inline void __syncwarp() { wait_at_barrier(true); }
inline void __threadfence() {}

template <class T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <class T> T max(T a, T b) { return b > a || a != a ? b : a; }
using uint3 = dim3;
inline uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long)a * b >> 32; }

struct __nv_bfloat16 {
    unsigned short bits;
    __nv_bfloat16() = default;
    __nv_bfloat16(float value) {
        unsigned all = std::bit_cast<unsigned>(value);
        bits = value != value ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
    }
    operator float() const { return std::bit_cast<float>(unsigned(bits) << 16); }
};
struct __nv_bfloat162 {
    __nv_bfloat16 x, y;
    __nv_bfloat162 operator+(__nv_bfloat162 other) const { return {x + other.x, y + other.y}; }
};

// Tensor cores. A warp's first thread holds whole fragments and does all the work.
namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major { static constexpr bool by_rows = true; };
struct col_major { static constexpr bool by_rows = false; };
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
    static constexpr int rows = __is_same(Use, matrix_b) ? K : M;
    static constexpr int columns = __is_same(Use, matrix_a) ? K : N;
    static constexpr int num_elements = rows * columns;
    T x[num_elements];
};

// Calls `move` with each cell of a fragment and its place in memory.
template <class F, class T>
[[gnu::noinline]] void each_cell(F& block, T* memory, unsigned stride, bool by_rows, auto move) {
    if (size_t(memory) % 32 || stride * sizeof(T) % 16) fputs("emulator: a fragment is misaligned\n", stderr), abort();
    if (!self->leads_warp) return;
    for (int row = 0; row < F::rows; row++)
        for (int column = 0; column < F::columns; column++)
            move(block.x[row * F::columns + column], memory[by_rows ? row * stride + column : column * stride + row]);
}

void load_matrix_sync(auto& block, const auto* memory, unsigned stride, layout_t layout) {
    each_cell(block, memory, stride, layout == mem_row_major, [](auto& cell, auto value) { cell = value; });
}

template <class Use, int M, int N, int K, class T, class Layout>
void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& block, const T* memory, unsigned stride) {
    load_matrix_sync(block, memory, stride, Layout::by_rows ? mem_row_major : mem_col_major);
}

void store_matrix_sync(auto* memory, const auto& block, unsigned stride, layout_t layout) {
    __syncwarp();
    each_cell(block, memory, stride, layout == mem_row_major, [](auto cell, auto& place) { place = cell; });
    __syncwarp();
}

[[gnu::noinline]] void fill_fragment(auto& block, float value) {
    for (auto& cell : block.x) cell = value;
}

template <class Sums, class A, class B>
[[gnu::noinline]] void mma_sync(Sums& out, const A& a, const B& b, const Sums& sums) {
    if (!self->leads_warp) return;
    out = sums;
    for (int row = 0; row < A::rows; row++)
        for (int step = 0; step < A::columns; step++)
            for (int column = 0; column < B::columns; column++)
                out.x[row * B::columns + column] += a.x[row * A::columns + step] * b.x[step * B::columns + column];
}

}  // namespace nvcuda::wmma

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
    [&]<size_t... index>(std::index_sequence<index...>) {
        kernel(*static_cast<Parameters*>(arguments[index])...);
    }(std::index_sequence_for<Parameters...>());
}
