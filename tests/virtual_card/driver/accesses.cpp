// PTX's loads, stores and atomics, with the checks of bounds, alignment and races.
#include <algorithm>
#include <cmath>

#include "warp.h"

using std::string;

namespace {

enum class Space { GENERIC, GLOBAL, SHARED, LOCAL, PARAMETER };
enum class Use { LOAD, STORE, ATOMIC };

// A generic address of shared or local memory has one of these bits, which no allocation's address reaches.
constexpr uint64_t SHARED_BIT = uint64_t(1) << 62, LOCAL_BIT = uint64_t(1) << 63;

Space space_of(const Statement &statement) {
    if (statement.has("global")) return Space::GLOBAL;
    if (statement.has("shared")) return Space::SHARED;
    if (statement.has("local")) return Space::LOCAL;
    return statement.has("param") ? Space::PARAMETER : Space::GENERIC;
}

// What one statement does to memory, apart from the values.
struct Access {
    Space space;
    Use use;
    Register base;
    int64_t offset;
    uint32_t size;

    // Finds a lane's bytes. `stored` is what a store is about to put there, and `sector` is the last lane's.
    char *locate(Warp &warp, int lane, uint64_t &sector, const char *stored = nullptr) const {
        uint64_t address = warp.bits(base, lane) + offset;
        Space found = space;
        if (space == Space::GENERIC) {
            found = address & SHARED_BIT ? Space::SHARED : address & LOCAL_BIT ? Space::LOCAL : Space::GLOBAL;
            address &= ~(SHARED_BIT | LOCAL_BIT);
        }
        if (address & (size - 1)) throw FatalFault{CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned access"};
        if (found == Space::GLOBAL) return in_global(warp, lane, address, sector, stored);
        if (found == Space::PARAMETER) return &warp.launch->parameters.at(address);
        address = uint32_t(address);
        const Program &program = warp.launch->program;
        const uint32_t end = found == Space::SHARED ? warp.block->shared.size() : program.local_bytes;
        const uint64_t last = address + size - 1;
        const bool in_gap = last < program.in_shared_array.size() && !program.in_shared_array[last];
        if (last >= end || (found == Space::SHARED && in_gap))
            throw FatalFault{CUDA_ERROR_ILLEGAL_ADDRESS, string(use == Use::LOAD ? "a read" : "a write") +
                                 " out of bounds of " + (found == Space::SHARED ? "shared" : "local") + " memory"};
        if (found == Space::LOCAL) return &warp.local[lane * end + address];
        char *bytes = &warp.block->shared[address];
        check_races(warp, lane, &warp.block->shadows[address / 4], bytes, stored, "shared");
        return bytes;
    }

    char *in_global(Warp &warp, int lane, uint64_t address, uint64_t &sector, const char *stored) const {
        Allocation &allocation = reach(warp.launch->operation, address, size, use != Use::LOAD);
        if (std::exchange(sector, address / 32) != address / 32) {
            Counts &counts = warp.launch->counts;
            uint64_t &written = use == Use::STORE ? counts.stored_bytes : counts.atomic_bytes;
            (use == Use::LOAD ? counts.loaded_bytes : written) += 32;
        }
        char *bytes = &allocation.bytes[offset_of(address)];
        if (use == Use::STORE && !allocation.shadows) allocation.shadows = zeroed<Shadow>(allocation.size / 4 + 1);
        if (allocation.shadows)
            check_races(warp, lane, &allocation.shadows[offset_of(address) / 4], bytes, stored, "global");
        return bytes;
    }

    // Atomics are meant to race, and parts of a word have no shadow.
    void check_races(Warp &warp, int lane, Shadow *shadows, const char *bytes, const char *stored,
                     const char *where) const {
        if (use == Use::ATOMIC) return;
        const Accessor by = warp.accessor(lane);
        for (uint32_t word = 0; word < size / 4; word++) {
            if (stored && shadows[word].is_written_by_block(by) && !memcmp(bytes + 4 * word, stored + 4 * word, 4))
                continue;
            if (const char *race = stored ? shadows[word].write(by) : shadows[word].read(by))
                warp.launch->fault(string("a race in ") + where + " memory: " + race);
        }
    }
};

Access access_of(const Statement &statement, Use use, const Operand &address, size_t size) {
    return {space_of(statement), use, address.parts[0], address.offset, uint32_t(size)};
}

// `T` is an integer type, so that a value extends to a wider register as PTX asks.
template <class T> Action load(const Statement &statement) {
    const std::vector<Register> to = statement.operands[0].parts;
    const Access access = access_of(statement, Use::LOAD, statement.operands[1], to.size() * sizeof(T));
    return [=](Warp &warp, Mask mask) {
        uint64_t sector = 0;
        for_lanes(mask, [&](int lane) {
            const T *values = reinterpret_cast<const T *>(access.locate(warp, lane, sector));
            for (size_t i = 0; i < to.size(); i++) warp.set_bits(to[i], lane, values[i]);
        });
    };
}

template <class T> Action store(const Statement &statement) {
    const std::vector<Register> from = statement.operands[1].parts;
    const Access access = access_of(statement, Use::STORE, statement.operands[0], from.size() * sizeof(T));
    return [=](Warp &warp, Mask mask) {
        uint64_t sector = 0;
        for_lanes(mask, [&](int lane) {
            T values[8];
            for (size_t i = 0; i < from.size(); i++) values[i] = T(warp.bits(from[i], lane));
            memcpy(access.locate(warp, lane, sector, reinterpret_cast<char *>(values)), values, access.size);
        });
    };
}

// The new value of a word, from the old one and the statement's operands.
template <class T> using Update = T (*)(T old, T first, T second);

template <class T> Update<T> update_for(const Statement &statement) {
    if (statement.has("add")) return [](T old, T x, T) { return T(old + x); };
    if (statement.has("min")) return [](T old, T x, T) { return std::min(old, x); };
    if (statement.has("max")) return [](T old, T x, T) { return std::max(old, x); };
    if (statement.has("exch")) return [](T, T x, T) { return x; };
    if (statement.has("cas")) return [](T old, T expected, T x) { return old == expected ? x : old; };
    if constexpr (std::is_integral_v<T>) {
        if (statement.has("and")) return [](T old, T x, T) { return T(old & x); };
        if (statement.has("or")) return [](T old, T x, T) { return T(old | x); };
        if (statement.has("xor")) return [](T old, T x, T) { return T(old ^ x); };
    }
    return nullptr;
}

// `atom` gives the old value, and `red` does not.
template <class T> Action atomic(const Statement &statement) {
    const bool returning = statement.name == "atom";
    const Update<T> update = update_for<T>(statement);
    const Access access = access_of(statement, Use::ATOMIC, statement.operands[returning], sizeof(T));
    const Register to = statement.operands[0].parts[0], first = statement.operands[returning + 1].parts[0],
                   second = statement.operands.back().parts[0];
    if (!update) return {};
    return [=](Warp &warp, Mask mask) {
        const Lanes<T> firsts = warp.read<T>(first), seconds = warp.read<T>(second);
        Lanes<T> olds{};
        uint64_t sector = 0;
        for_lanes(mask, [&](int lane) {
            T &word = *reinterpret_cast<T *>(access.locate(warp, lane, sector));
            olds[lane] = word;
            word = update(word, firsts[lane], seconds[lane]);
            if constexpr (std::is_same_v<T, float>)
                if (std::fpclassify(word) == FP_SUBNORMAL) word = 0;
        });
        if (returning) warp.write(to, olds, mask);
    };
}

// `red.add.v4.f32` and its like add to several floats in one access.
Action vector_addition(const Statement &statement) {
    const std::vector<Register> from = statement.operands[1].parts;
    const Access access = access_of(statement, Use::ATOMIC, statement.operands[0], from.size() * sizeof(float));
    return [=](Warp &warp, Mask mask) {
        uint64_t sector = 0;
        for_lanes(mask, [&](int lane) {
            float *words = reinterpret_cast<float *>(access.locate(warp, lane, sector));
            for (size_t i = 0; i < from.size(); i++) {
                words[i] += __builtin_bit_cast(float, uint32_t(warp.bits(from[i], lane)));
                if (std::fpclassify(words[i]) == FP_SUBNORMAL) words[i] = 0;
            }
        });
    };
}

// `cvta` makes a generic address, and `cvta.to` undoes that.
Action change_of_space(const Statement &statement) {
    const Space space = space_of(statement);
    const uint64_t bit = space == Space::SHARED ? SHARED_BIT : space == Space::LOCAL ? LOCAL_BIT : 0;
    const uint64_t change = statement.operands[1].offset + (statement.has("to") ? -bit : bit);
    const Register to = statement.operands[0].parts[0], from = statement.operands[1].parts[0];
    return [=](Warp &warp, Mask mask) {
        for_lanes(mask, [&](int lane) { warp.set_bits(to, lane, warp.bits(from, lane) + change); });
    };
}

template <class Signed> Action load_or_store(const Statement &statement, const string &type) {
    using Unsigned = std::make_unsigned_t<Signed>;
    if (statement.name == "st") return store<Unsigned>(statement);
    return type[0] == 's' ? load<Signed>(statement) : load<Unsigned>(statement);
}

}  // namespace

Action memory_action(const Statement &statement) {
    if (statement.types().size() != 1 || statement.has("const")) return {};
    const string &name = statement.name, type = statement.types()[0];
    const int bits = bits_of(type);
    if (name == "cvta") return change_of_space(statement);
    if (name == "ld" || name == "st") {
        if (bits == 8) return load_or_store<int8_t>(statement, type);
        if (bits == 16) return load_or_store<int16_t>(statement, type);
        return bits == 32 ? load_or_store<int32_t>(statement, type) : load_or_store<int64_t>(statement, type);
    }
    if ((name != "atom" && name != "red") || bits < 32) return {};
    if (statement.has("v2") || statement.has("v4"))
        return name == "red" && type == "f32" && statement.has("add") ? vector_addition(statement) : Action{};
    if (type[0] == 'f') return bits == 32 ? atomic<float>(statement) : atomic<double>(statement);
    if (type[0] == 's') return bits == 32 ? atomic<int32_t>(statement) : atomic<int64_t>(statement);
    return bits == 32 ? atomic<uint32_t>(statement) : atomic<uint64_t>(statement);
}
