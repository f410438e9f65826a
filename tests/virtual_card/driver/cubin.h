// A binary for a card: an ELF file, which startup/sitecustomize.py follows with the PTX that it was made from.
#pragma once

#include <cstdint>
#include <string>

// What the machine code of a kernel needs for each thread. Local memory holds spilled registers, and arrays.
struct Resources {
    uint32_t registers = 0, local_bytes = 0;
};

class Cubin {
  public:
    // Throws std::invalid_argument if the image is not such a file.
    explicit Cubin(const char *image);

    const std::string &ptx() const { return source; }
    Resources resources(const std::string &symbol) const;

  private:
    std::string elf, source;
};

// The Python function's own name, from a symbol that Numba has mangled.
std::string function_name(const std::string &symbol);
