#include "log.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <set>

static std::string quoted(const std::string &text) {
    std::string result = "\"";
    for (char letter : text) result += letter == '"' || letter == '\\' || letter < ' ' ? ' ' : letter;
    return result + "\"";
}

void log_event(const std::string &kind, const std::string &name, const Figures &figures) {
    static const int file = open(getenv("VIRTUAL_CARD_LOG"), O_WRONLY | O_APPEND | O_CLOEXEC);
    std::string line = "{\"kind\":" + quoted(kind) + ",\"name\":" + quoted(name);
    line += ",\"process\":" + std::to_string(getpid());
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    line += ",\"time\":" + std::to_string(now.count());
    for (const auto &[key, value] : figures) line += "," + quoted(key) + ":" + std::to_string(value);
    line += "}\n";
    // A single write to a file that is open for appending cannot mix with that of another process.
    if (write(file, line.data(), line.size()) < 0) perror("virtual card: cannot write the log");
}

void report_fault(const std::string &what) {
    static auto &printed = *new std::set<std::string>;
    if (printed.insert(what).second) fprintf(stderr, "virtual card: fault: %s\n", what.c_str());
    log_event("fault", what);
}

uint64_t setting(const std::string &name) {
    const char *value = getenv(("VIRTUAL_CARD_" + name).c_str());
    return value ? strtoull(value, nullptr, 10) : 0;
}
