// Stands in for NVIDIA's driver, NVRTC and cuBLASLt, as an H100 whose kernels run on the processor.
//
// EMULATOR_KERNELS  a folder for each kernel's source, and what the host's compiler makes of it
// EMULATOR_COUNTS   a file that gets the launches, read-backs, allocations, compilations and peak bytes
// EMULATOR_DRY      if set, nothing is computed, so that a model of any size can be counted
// EMULATOR_MEMORY   the bytes that there are; allocations beyond them are refused
// EMULATOR_REFUSE   the number of one allocation that is refused, though there is room
// EMULATOR_BREAK    the number of one launch that fails
// EMULATOR_DRIVER   the driver's version, as CUDA writes it: 12080 is 12.8
#undef _FORTIFY_SOURCE  // It forbids a jump to another stack.
#include <cuda.h>
#include <dlfcn.h>
#include <library_types.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "thread.h"

namespace {

size_t setting(const char* name, size_t usual) { return getenv(name) ? std::stoull(getenv(name)) : usual; }

constexpr size_t SHARED = 227 << 10, STACK = 256 << 10;
const size_t MEMORY = setting("EMULATOR_MEMORY", 80'000'000'000);
const size_t REFUSED = setting("EMULATOR_REFUSE", 0), BROKEN = setting("EMULATOR_BREAK", 0);
const bool is_dry = getenv("EMULATOR_DRY");
// Never destroyed, since the program's threads outlive `main`.
auto& mutex = *new std::mutex;
auto& allocations = *new std::map<CUdeviceptr, size_t>;
size_t launches, read_backs, requests, compilations, allocated, peak;

[[noreturn]] void fail(const std::string& why) {
    fprintf(stderr, "emulator: %s\n", why.c_str());
    abort();
}

[[gnu::destructor]] void write_counts() {
    if (const char* path = getenv("EMULATOR_COUNTS"))
        std::ofstream(path) << launches << ' ' << read_backs << ' ' << requests << ' ' << compilations << ' ' << peak;
}

struct Kernel {
    void (*run)(void** arguments, Thread* thread);
    bool has_barriers;
};

// A block's threads are fibers. Each runs alone until its next barrier. They switch with `_longjmp`,
// since `swapcontext` makes a system call.
struct Fiber {
    jmp_buf resume;
    Thread thread;
    enum { NEW, READY, AT_WARP_BARRIER, AT_BARRIER, DONE } state;
};
Fiber all_fibers[1024];
jmp_buf scheduler;
Fiber* current;
Kernel* running;
void** running_arguments;

void yield(decltype(Fiber::state) state) {
    current->state = state;
    if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

void wait_at_barrier(bool of_warp) { yield(of_warp ? Fiber::AT_WARP_BARRIER : Fiber::AT_BARRIER); }

[[noreturn]] void run_fiber() {
    for (;; yield(Fiber::DONE)) running->run(running_arguments, &current->thread);
}

[[gnu::noinline]] void run_until_it_yields() {
    if (_setjmp(scheduler)) return;
    if (current->state == Fiber::READY) _longjmp(current->resume, 1);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {new char[STACK], 0, STACK};
    makecontext(&start, run_fiber, 0);
    setcontext(&start);
}

void run_block(std::span<Fiber> fibers) {
    for (Fiber& fiber : fibers)
        if (fiber.state == Fiber::DONE) fiber.state = Fiber::READY;
    auto count = [&](auto state) { return std::ranges::count(fibers, state, &Fiber::state); };
    while (count(Fiber::DONE) < std::ssize(fibers)) {
        // Downwards, so that a missing barrier after thread 0's write shows.
        for (current = &fibers.back(); current >= fibers.data(); current--)
            if (current->state <= Fiber::READY) run_until_it_yields();
        auto passed = count(Fiber::AT_WARP_BARRIER) ? Fiber::AT_WARP_BARRIER : Fiber::AT_BARRIER;
        if (passed == Fiber::AT_BARRIER && count(passed) && count(Fiber::DONE))
            fail("some threads ended while others wait at a barrier");
        for (Fiber& fiber : fibers)
            if (fiber.state == passed) fiber.state = Fiber::READY;
    }
}

dim3 nth(size_t index, dim3 sizes) {
    return {unsigned(index % sizes.x), unsigned(index / sizes.x % sizes.y), unsigned(index / sizes.x / sizes.y)};
}

void copy(void* to, const void* from, size_t bytes, bool is_read_back) {
    if (!is_dry) memcpy(to, from, bytes);
    // Ones, since a gradient of zero would end an update early.
    else if (is_read_back) std::fill_n(static_cast<float*>(to), bytes / 4, 1.0f);
}

}  // namespace

#define CALL(name, parameters, ...)       \
    extern "C" CUresult name parameters { \
        std::unique_lock lock(mutex);     \
        __VA_ARGS__;                      \
        return CUDA_SUCCESS;              \
    }
#define HANDLE(out) *out = reinterpret_cast<std::remove_pointer_t<decltype(out)>>(1)

CALL(cuInit, (unsigned))
CALL(cuDriverGetVersion, (int* version), *version = setting("EMULATOR_DRIVER", 13000))
CALL(cuDeviceGetCount, (int* count), *count = 1)
CALL(cuDeviceGet, (CUdevice* device, int ordinal), *device = ordinal)
CALL(cuDeviceTotalMem, (size_t* bytes, CUdevice), *bytes = MEMORY)
CALL(cuMemGetInfo, (size_t* free, size_t* total), *free = MEMORY - allocated, *total = MEMORY)
CALL(cuDevicePrimaryCtxRetain, (CUcontext* context, CUdevice), HANDLE(context))
CALL(cuDevicePrimaryCtxRelease, (CUdevice))
CALL(cuCtxGetCurrent, (CUcontext* context), HANDLE(context))
CALL(cuCtxSetCurrent, (CUcontext))
CALL(cuStreamCreate, (CUstream* stream, unsigned), HANDLE(stream))
CALL(cuStreamSynchronize, (CUstream))
CALL(cuStreamWaitEvent, (CUstream, CUevent, unsigned))
CALL(cuEventCreate, (CUevent* event, unsigned), HANDLE(event))
CALL(cuEventRecord, (CUevent, CUstream))
CALL(cuEventSynchronize, (CUevent))
CALL(cuEventDestroy, (CUevent))
CALL(cuFuncSetAttribute, (CUfunction, CUfunction_attribute, int))
CALL(cuMemAllocHost, (void** memory, size_t bytes), *memory = aligned_alloc(512, bytes))
CALL(cuMemFreeHost, (void* memory), free(memory))

CALL(cuDeviceGetAttribute, (int* value, CUdevice_attribute attribute, CUdevice), {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; break;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; break;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = SHARED; break;
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = INT32_MAX; break;
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: *value = 65535; break;
        default: *value = 1024;
    }
})

// CubeCL tries this only after the other has failed.
CALL(cuMemAlloc, (CUdeviceptr*, size_t), return CUDA_ERROR_OUT_OF_MEMORY)
CALL(cuMemAllocAsync, (CUdeviceptr* memory, size_t bytes, CUstream), {
    if (++requests == REFUSED || allocated + bytes > MEMORY) return CUDA_ERROR_OUT_OF_MEMORY;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    *memory = CUdeviceptr(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0));
    // NaN, which shows any use of what was never written.
    if (!is_dry) memset((void*)*memory, 0xff, std::min<size_t>(bytes, 16 << 20));
    allocations[*memory] = bytes;
    peak = std::max(peak, allocated += bytes);
})
CALL(cuMemFreeAsync, (CUdeviceptr memory, CUstream), {
    munmap((void*)memory, allocations[memory]);
    allocated -= allocations.extract(memory).mapped();
})
CALL(cuMemcpyHtoDAsync, (CUdeviceptr to, const void* from, size_t bytes, CUstream), copy((void*)to, from, bytes, false))
CALL(cuMemcpyDtoHAsync, (void* to, CUdeviceptr from, size_t bytes, CUstream), read_backs++, copy(to, (void*)from, bytes, true))
CALL(cuMemcpy2DAsync, (const CUDA_MEMCPY2D* task, CUstream), {
    bool is_read_back = task->dstMemoryType == CU_MEMORYTYPE_HOST;
    auto to = is_read_back ? (char*)task->dstHost : (char*)task->dstDevice;
    auto from = is_read_back ? (const char*)task->srcDevice : (const char*)task->srcHost;
    for (size_t row = 0; row < task->Height; row++)
        copy(to + row * task->dstPitch, from + row * task->srcPitch, task->WidthInBytes, is_read_back);
    read_backs += is_read_back;
})

// The "PTX" of a program is its source.
CALL(nvrtcCreateProgram, (std::string** program, const char* source), *program = new std::string(source))
CALL(nvrtcVersion, (int* major, int* minor), *major = 13, *minor = 0)
CALL(nvrtcCompileProgram, (), compilations++)
CALL(nvrtcGetPTXSize, (std::string* program, size_t* size), *size = program->size() + 1)
CALL(nvrtcGetPTX, (std::string* program, char* out), strcpy(out, program->c_str()))
CALL(cuModuleLoadData, (CUmodule* module, const void* source), *module = CUmodule(new std::string((const char*)source)))

CALL(cuModuleGetFunction, (CUfunction* function, CUmodule module, const char* name), {
    const std::string& source = *reinterpret_cast<std::string*>(module);
    std::string folder = getenv("EMULATOR_KERNELS");
    std::string stem = folder + "/" + name + "-" + std::to_string(std::hash<std::string>()(source));
    // Another process may be compiling it.
    if (access((stem + ".cu").c_str(), F_OK)) std::ofstream(stem + ".cu") << source;
    auto kernel = new Kernel{nullptr, source.find("__sync") != source.npos || source.find("wmma") != source.npos};
    if (!is_dry) {
        std::string build = "'" + folder + "/compile' '" + stem + "' " + name;
        if (access((stem + ".so").c_str(), F_OK) && system(build.c_str())) fail("cannot compile " + stem + ".cu");
        void* library = dlopen((stem + ".so").c_str(), RTLD_NOW);
        if (!library) fail(dlerror());
        kernel->run = reinterpret_cast<decltype(kernel->run)>(dlsym(library, "run_thread"));
    }
    *function = CUfunction(kernel);
})

CALL(cuLaunchKernel,
     (CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned x, unsigned y,
      unsigned z, unsigned shared_bytes, CUstream, void** arguments, void**), {
    if (++launches == BROKEN) return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (is_dry) return CUDA_SUCCESS;
    alignas(1024) static unsigned char shared[SHARED];
    running = reinterpret_cast<Kernel*>(function), running_arguments = arguments;
    dim3 grid{blocks_x, blocks_y, blocks_z}, size{x, y, z};
    std::span fibers(all_fibers, x * y * z);
    for (size_t block = 0; block < size_t(blocks_x) * blocks_y * blocks_z; block++) {
        memset(shared, 0xff, shared_bytes);
        for (size_t index = 0; index < fibers.size(); index++)
            fibers[index].thread = {nth(index, size), nth(block, grid), size, grid, index % 32 == 0, shared, wait_at_barrier};
        if (running->has_barriers) run_block(fibers);
        else for (Fiber& fiber : fibers) running->run(arguments, &fiber.thread);
    }
})

// cuBLASLt's matrices are stored by columns. A product's description says which factors are transposed.
struct Layout {
    cudaDataType type;
    uint64_t rows, columns;
    int64_t stride;

    float get(const void* values, size_t row, size_t column) const {
        size_t at = column * stride + row;
        return type == CUDA_R_32F ? ((float*)values)[at] : std::bit_cast<float>(unsigned(((uint16_t*)values)[at]) << 16);
    }
    void set(void* values, size_t row, size_t column, float value) const {
        unsigned bits = std::bit_cast<unsigned>(value);
        if (type == CUDA_R_32F) ((float*)values)[column * stride + row] = value;
        else ((uint16_t*)values)[column * stride + row] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
};
constexpr int FIRST_TRANSPOSITION = 3;
CALL(cublasLtCreate, (void** handle), HANDLE(handle))
CALL(cublasLtMatrixLayoutCreate, (Layout** out, cudaDataType type, uint64_t rows, uint64_t columns, int64_t stride),
     *out = new Layout{type, rows, columns, stride})
CALL(cublasLtMatrixLayoutDestroy, (Layout* layout), delete layout)
CALL(cublasLtMatmulDescCreate, (int** transposed), *transposed = new int[2]())
CALL(cublasLtMatmulDescSetAttribute, (int* transposed, int attribute, int* value), transposed[attribute - FIRST_TRANSPOSITION] = *value)
CALL(cublasLtMatmulDescDestroy, (int* transposed), delete[] transposed)
CALL(cublasLtMatmul,
     (void*, int* transposed, float* alpha, void* a, Layout* of_a, void* b, Layout* of_b, float* beta, void*, Layout*,
      void* d, Layout* of_d), {
    launches++;
    auto side = [&](int factor, bool of_rows) {
        Layout* layout = factor ? of_b : of_a;
        return of_rows != bool(transposed[factor]) ? layout->rows : layout->columns;
    };
    size_t depth = side(0, false);
    if (side(0, true) != of_d->rows || side(1, true) != depth || side(1, false) != of_d->columns || *beta)
        fail("cuBLASLt's shapes disagree, or it is to add");
    for (size_t column = 0; column < of_d->columns && !is_dry; column++)
        for (size_t row = 0; row < of_d->rows; row++) {
            float sum = 0;
            for (size_t step = 0; step < depth; step++)
                sum += (transposed[0] ? of_a->get(a, step, row) : of_a->get(a, row, step)) *
                       (transposed[1] ? of_b->get(b, column, step) : of_b->get(b, step, column));
            of_d->set(d, row, column, *alpha * sum);
        }
})
