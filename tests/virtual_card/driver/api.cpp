// The symbols that libcuda.so.1 exports.
#include "api.h"

#include <algorithm>
#include <map>
#include <utility>

#define EXPORTED extern "C" __attribute__((visibility("default")))

bool skipping_work = false;

static auto &functions = *new std::map<std::string, std::map<int, void *>>;
static auto &missing = *new std::vector<std::string>;

std::recursive_mutex &driver_lock() {
    static auto &lock = *new std::recursive_mutex;
    return lock;
}

void offer_function(const std::string &name, int version, void *function) { functions[name][version] = function; }

// The bindings ask for every function at the start. Each that is missing gets a stand-in that knows its name.
constexpr size_t MOST_MISSING = 1024;

static CUresult report_missing(size_t index) {
    const std::lock_guard guard(driver_lock());
    report_fault("the virtual card does not support " + missing[index]);
    return CUDA_ERROR_NOT_SUPPORTED;
}

template <size_t Index> static CUresult stand_in() { return report_missing(Index); }

template <size_t... Index> static void *stand_in_at(size_t index, std::index_sequence<Index...>) {
    static CUresult (*const all[])() = {stand_in<Index>...};
    return index < sizeof...(Index) ? reinterpret_cast<void *>(all[index]) : nullptr;
}

static void *find(const std::string &name, int version) {
    const std::lock_guard guard(driver_lock());
    if (functions.empty()) offer_devices(), offer_memory(), offer_streams(), offer_kernels();
    if (auto forms = functions.find(name); forms != functions.end())
        return std::prev(forms->second.upper_bound(version))->second;
    const size_t index = std::find(missing.begin(), missing.end(), name) - missing.begin();
    if (index == missing.size()) missing.push_back(name);
    return stand_in_at(index, std::make_index_sequence<MOST_MISSING>());
}

template <class... Arguments> static CUresult call(const char *name, Arguments... arguments) {
    return reinterpret_cast<CUresult (*)(Arguments...)>(find(name, 0))(arguments...);
}

EXPORTED CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t,
                                      CUdriverProcAddressQueryResult *status) {
    if (status) *status = CU_GET_PROC_ADDRESS_SUCCESS;
    return answer(function, find(name, version));
}

// These three are also called through ctypes.
EXPORTED CUresult cuInit(unsigned flags) { return call("cuInit", flags); }
EXPORTED CUresult cuDeviceGetCount(int *count) { return call("cuDeviceGetCount", count); }
EXPORTED CUresult cuDriverGetVersion(int *version) { return call("cuDriverGetVersion", version); }

EXPORTED void virtual_card_skip_work(int skipping) { skipping_work = skipping; }
