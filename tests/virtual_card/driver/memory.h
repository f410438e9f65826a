// The cards' memory, and pinned memory of the host.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "log.h"
#include "races.h"
#include "streams.h"

// New memory is full of this byte, so that a float is NaN and an integer is -1 until it is written.
constexpr int POISON = 0xFF;

// A device address is an allocation's number and then an offset. Numbers are never reused, so no stray access can
// land in another allocation, and the host cannot follow the address.
constexpr int OFFSET_BITS = 38;

template <class T> using Zeroed = std::unique_ptr<T[], decltype(&free)>;

// The system provides the pages only when they are used.
template <class T> Zeroed<T> zeroed(size_t count) { return {static_cast<T *>(calloc(count, sizeof(T))), free}; }

class Allocation {
  public:
    Allocation(int card, size_t size) : card(card), size(size), bytes(zeroed<char>(size)) {}

    // Reports a fault unless the operation is ordered after every other use that it conflicts with.
    void use(const Operation &operation, bool writing) {
        if ((writing ? checked_writer : checked_reader) != operation.number) check_order(operation, writing);
    }

    const int card;
    const size_t size;
    const Zeroed<char> bytes;
    Zeroed<Shadow> shadows{nullptr, free};  // There is one for each word, once a kernel has stored here.

  private:
    void check_order(const Operation &operation, bool writing);

    struct Use {
        uint64_t number;
        std::string name;
    };
    std::map<const Stream *, Use> reads, writes;
    uint64_t checked_reader = 0, checked_writer = 0;
};

extern std::vector<std::unique_ptr<Allocation>> &allocations;

inline uint64_t offset_of(uint64_t address) { return address & ((uint64_t(1) << OFFSET_BITS) - 1); }

// The allocation that holds all of these bytes, after its order has been checked.
inline Allocation &reach(const Operation &operation, uint64_t address, size_t size, bool writing) {
    const uint64_t number = address >> OFFSET_BITS;
    Allocation *found = number < allocations.size() ? allocations[number].get() : nullptr;
    if (!found || offset_of(address) + size > found->size || found->card != operation.stream->card)
        throw FatalFault{CUDA_ERROR_ILLEGAL_ADDRESS, std::string(writing ? "a write" : "a read") + " out of bounds"};
    found->use(operation, writing);
    return *found;
}

uint64_t total_memory();
uint64_t free_memory(int card);

// Returns zero if the card is full.
uint64_t allocate(int card, size_t size, bool poisoned);
bool release(uint64_t address);

void pin(const void *start, size_t size);
bool unpin(const void *start);
bool is_pinned(const void *start, size_t size);
