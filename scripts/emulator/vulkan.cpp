// Stands before the system's Vulkan loader, and counts a program's launches and read-backs.
//
// EMULATOR_LOADER  the real loader
// EMULATOR_COUNTS  a file that gets the launches and read-backs, laid out as by driver.cpp
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>

namespace {

std::atomic<size_t> launches, read_backs;
auto& mutex = *new std::mutex;
auto& is_for_kernels = *new std::map<VkBuffer, bool>;
PFN_vkGetDeviceProcAddr real_find;
PFN_vkCmdDispatch real_dispatch;
PFN_vkCreateBuffer real_create;
PFN_vkCmdCopyBuffer real_copy;

[[gnu::destructor]] void write_counts() {
    std::ofstream(getenv("EMULATOR_COUNTS")) << launches << ' ' << read_backs << " 0 0 0";
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    launches++;
    real_dispatch(commands, x, y, z);
}

VkResult create(VkDevice device, const VkBufferCreateInfo* info, const VkAllocationCallbacks* hooks, VkBuffer* out) {
    VkResult result = real_create(device, info, hooks, out);
    std::lock_guard lock(mutex);
    is_for_kernels[*out] = info->usage & (VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT);
    return result;
}

void copy(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy* regions) {
    std::lock_guard lock(mutex);
    read_backs += is_for_kernels[from] && !is_for_kernels[to];
    real_copy(commands, from, to, count, regions);
}

template <class Function>
PFN_vkVoidFunction wrap(PFN_vkVoidFunction found, Function& real, Function wrapper) {
    real = Function(found);
    return PFN_vkVoidFunction(wrapper);
}

PFN_vkVoidFunction find(VkDevice device, const char* name) {
    PFN_vkVoidFunction found = real_find(device, name);
    if (!strcmp(name, "vkCmdDispatch")) return wrap(found, real_dispatch, dispatch);
    if (!strcmp(name, "vkCreateBuffer")) return wrap(found, real_create, create);
    if (!strcmp(name, "vkCmdCopyBuffer")) return wrap(found, real_copy, copy);
    return found;
}

}  // namespace

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
    static void* loader = dlopen(getenv("EMULATOR_LOADER"), RTLD_NOW | RTLD_DEEPBIND);
    PFN_vkVoidFunction found = PFN_vkGetInstanceProcAddr(dlsym(loader, "vkGetInstanceProcAddr"))(instance, name);
    return strcmp(name, "vkGetDeviceProcAddr") ? found : wrap(found, real_find, find);
}
