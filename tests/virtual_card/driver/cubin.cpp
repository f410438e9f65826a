#include "cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

static const char MARKER[] = "\nvirtual card PTX\n";

// The section .nv.info is a list of these. One of the format SIZED is followed by `size` more bytes.
struct Attribute {
    uint8_t format, kind;
    uint16_t size;
};
enum { SIZED = 4, STACK_BYTES = 0x12, REGISTER_COUNT = 0x2F };

Cubin::Cubin(const char *image) {
    if (strncmp(image, ELFMAG, SELFMAG)) throw std::invalid_argument("the image is not a cubin");
    const auto &header = *reinterpret_cast<const Elf64_Ehdr *>(image);
    const size_t size = std::max(header.e_shoff + header.e_shnum * header.e_shentsize,
                                 header.e_phoff + header.e_phnum * header.e_phentsize);
    if (strncmp(image + size, MARKER, strlen(MARKER)))
        throw std::invalid_argument("the cubin has no PTX. Link it with cuda.core, and keep the card's PYTHONPATH");
    elf.assign(image, size);
    source = image + size + strlen(MARKER);
}

Resources Cubin::resources(const std::string &symbol) const {
    const char *file = elf.data();
    const auto &header = *reinterpret_cast<const Elf64_Ehdr *>(file);
    const auto *sections = reinterpret_cast<const Elf64_Shdr *>(file + header.e_shoff);
    auto section = [&](const char *name) -> const Elf64_Shdr & {
        for (int i = 0; i < header.e_shnum; i++)
            if (!strcmp(file + sections[header.e_shstrndx].sh_offset + sections[i].sh_name, name)) return sections[i];
        throw std::invalid_argument(name);
    };
    const auto *symbols = reinterpret_cast<const Elf64_Sym *>(file + section(".symtab").sh_offset);
    const char *names = file + section(".strtab").sh_offset, *at = file + section(".nv.info").sh_offset;

    Resources found;
    for (const char *end = at + section(".nv.info").sh_size; at < end;) {
        const auto &attribute = *reinterpret_cast<const Attribute *>(at);
        const auto *words = reinterpret_cast<const uint32_t *>(at + sizeof attribute);  // A symbol, and its value.
        const bool wanted = attribute.kind == STACK_BYTES || attribute.kind == REGISTER_COUNT;
        if (wanted && symbol == names + symbols[words[0]].st_name)
            (attribute.kind == STACK_BYTES ? found.local_bytes : found.registers) = words[1];
        at += sizeof attribute + (attribute.format == SIZED ? attribute.size : 0);
    }
    if (!found.registers) throw std::invalid_argument(symbol);
    return found;
}

std::string function_name(const std::string &symbol) {
    // After "_ZN" come the parts of the qualified name, each led by its length.
    std::string name = symbol;
    for (const char *at = symbol.c_str() + 3; symbol.rfind("_ZN", 0) == 0 && isdigit(*at);) {
        char *start;
        const size_t length = strtoul(at, &start, 10);
        name.assign(start, length);
        at = start + length;
    }
    return name;
}
