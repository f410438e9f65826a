// Finds two threads of a block that use one word, at least one of them writing, with no barrier between them.
#pragma once

#include <cstdint>

// A thread at some time. Time is a counter that every barrier and every new block advances.
struct Accessor {
    uint32_t block;  // No two blocks of a process have the same number, and none has zero.
    int16_t thread;
    uint64_t now, block_barrier, warp_barrier;  // The last two are the times of the latest barriers.
};

// The latest uses of one word. All zeros means that it is unused.
class Shadow {
  public:
    // Both return what went wrong, or null.
    const char *read(const Accessor &by) {
        if (races_with(written, by)) return "a read follows another thread's write with no barrier";
        if (races_with(readers, by))
            readers = {by.now, by.block, SEVERAL, readers.warp == by.thread / 32 ? readers.warp : SEVERAL};
        else
            readers = use_of(by);
        return nullptr;
    }

    const char *write(const Accessor &by) {
        if (races_with(written, by)) return "a write follows another thread's write with no barrier";
        if (races_with(readers, by)) return "a write follows another thread's read with no barrier";
        written = use_of(by);
        return nullptr;
    }

    // Threads may all store the same value in one word.
    bool is_written_by_block(const Accessor &by) const { return written.block == by.block; }

  private:
    static constexpr int16_t SEVERAL = -1;

    struct Use {
        uint64_t time;
        uint32_t block;
        int16_t thread, warp;
    } written, readers;

    static Use use_of(const Accessor &by) { return {by.now, by.block, by.thread, int16_t(by.thread / 32)}; }

    static bool races_with(const Use &use, const Accessor &by) {
        if (use.block != by.block || use.thread == by.thread || use.time < by.block_barrier) return false;
        return use.warp != by.thread / 32 || use.time >= by.warp_barrier;
    }
};
