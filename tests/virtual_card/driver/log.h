// What the card tells the tests: one line of JSON for each event, in a file that all processes of a command share.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// A fault after which a real card would stop the kernel and refuse all further work.
struct FatalFault {
    CUresult code;
    std::string what;
};

using Figures = std::vector<std::pair<std::string, uint64_t>>;

void log_event(const std::string &kind, const std::string &name, const Figures &figures = {});

// Logs and prints a misuse of the card. The work goes on, and the command ends with a failure.
void report_fault(const std::string &what);

// One of the numbers that `python -m tests.virtual_card` passes as VIRTUAL_CARD_<NAME>.
uint64_t setting(const std::string &name);
