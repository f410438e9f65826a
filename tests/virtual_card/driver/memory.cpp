#include "memory.h"

#include <cstring>

// The first place stays empty, so that no allocation has the address zero.
std::vector<std::unique_ptr<Allocation>> &allocations = *new std::vector<std::unique_ptr<Allocation>>(1);
static auto &used = *new std::map<int, uint64_t>;
static auto &pinned_sizes = *new std::map<const char *, size_t>;

void Allocation::check_order(const Operation &operation, bool writing) {
    auto check = [&](const std::map<const Stream *, Use> &uses, const std::string &verb) {
        for (const auto &[stream, use] : uses)
            if (!operation.follows(stream, use.number))
                report_fault(operation.name + ": no stream wait orders it with " + use.name + ", which " + verb +
                             " the same allocation");
    };
    check(writes, "writes");
    if (writing) {
        check(reads, "reads");
        reads.clear();
        writes.clear();
    }
    (writing ? writes : reads)[operation.stream] = {operation.number, operation.name};
    (writing ? checked_writer : checked_reader) = operation.number;
}

uint64_t total_memory() { return setting("MEMORY"); }

uint64_t free_memory(int card) { return total_memory() - used[card]; }

uint64_t allocate(int card, size_t size, bool poisoned) {
    if (size > free_memory(card)) return 0;
    used[card] += size;
    allocations.push_back(std::make_unique<Allocation>(card, size));
    if (poisoned) memset(allocations.back()->bytes.get(), POISON, size);
    return (allocations.size() - 1) << OFFSET_BITS;
}

bool release(uint64_t address) {
    const uint64_t number = address >> OFFSET_BITS;
    if (offset_of(address) || number >= allocations.size() || !allocations[number]) return false;
    used[allocations[number]->card] -= allocations[number]->size;
    allocations[number].reset();
    return true;
}

void pin(const void *start, size_t size) { pinned_sizes[static_cast<const char *>(start)] = size; }

bool unpin(const void *start) { return pinned_sizes.erase(static_cast<const char *>(start)); }

bool is_pinned(const void *start, size_t size) {
    auto *first = static_cast<const char *>(start);
    auto entry = pinned_sizes.upper_bound(first);
    return entry != pinned_sizes.begin() && (--entry, first + size <= entry->first + entry->second);
}
