// What the emulated driver tells a kernel of the thread that runs it.
#pragma once

struct dim3 {
    unsigned x, y, z;
};

struct Thread {
    dim3 index, block, block_size, grid_size;
    bool leads_warp;
    unsigned char* shared;
    void (*wait_at_barrier)(bool of_warp);
};
