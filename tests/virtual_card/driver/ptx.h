// A kernel's PTX, parsed. Every value that an instruction names gets a place in a warp's registers, constants too.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// The place of a register. A value of 64 bits has its low half there, and its high half in the next place.
struct Register {
    uint32_t place = 0;
    bool wide = false;
    bool negated = false;  // This is for predicates, as in `!%p1`.
};

// A register or a constant, a vector `{a, b}`, a pair `a|b`, or an address `[a+8]`.
struct Operand {
    std::vector<Register> parts;
    int64_t offset = 0;
};

struct Statement {
    std::string text, name;
    std::vector<std::string> modifiers;
    std::vector<Operand> operands;
    bool guarded = false;
    Register guard;
    uint32_t target = 0;  // A branch goes to the statement of this number.
    bool understood = true;

    bool has(const std::string &modifier) const;
    // The modifiers that are types, such as "f32", in order.
    std::vector<std::string> types() const;
};

struct Program {
    struct Parameter {
        uint32_t offset, size;
    };
    std::vector<Parameter> parameters;
    std::vector<Statement> statements;
    std::vector<std::pair<Register, uint64_t>> constants;
    std::map<std::string, Register> specials;  // These are the ones that the kernel reads, such as "%tid.x".
    uint32_t places = 0, parameter_bytes = 0, local_bytes = 0, most_threads = 1024;
    uint32_t shared_bytes = 0;
    // Shared arrays lie apart, so that running off one is noticed. This says which bytes are in an array, and dynamic
    // shared memory follows them.
    std::vector<bool> in_shared_array;
};

// Throws std::invalid_argument if the text has no kernel of this name.
Program parse(const std::string &ptx, const std::string &kernel);

// The width of a type such as "f32", or zero if the word is no type.
int bits_of(const std::string &type);
