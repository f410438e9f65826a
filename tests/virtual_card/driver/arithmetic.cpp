// PTX's arithmetic. Each instruction is computed for all lanes, whatever their registers hold, and kept for some.
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>

#include "warp.h"

using std::string;

namespace {

template <class... Arguments, class Function, size_t... Index>
Action lanewise(const Statement &statement, Function function, std::index_sequence<Index...>) {
    if (statement.operands.size() != 1 + sizeof...(Index) || statement.operands[0].parts.size() != 1) return {};
    const Register to = statement.operands[0].parts[0];
    const std::array from{statement.operands[Index + 1].parts[0]...};
    return [=](Warp &warp, Mask mask) {
        const std::tuple inputs{warp.read<Arguments>(from[Index])...};
        Lanes<std::invoke_result_t<Function, Arguments...>> results;
        for (int lane = 0; lane < LANES; lane++) results[lane] = function(std::get<Index>(inputs)[lane]...);
        warp.write(to, results, mask);
    };
}

// The first operand becomes a function of the others, which are read with the given types.
template <class... Arguments, class Function> Action lanewise(const Statement &statement, Function function) {
    return lanewise<Arguments...>(statement, function, std::index_sequence_for<Arguments...>());
}

// With `.ftz`, an instruction takes denormal floats for zero.
template <class T> auto flusher(const Statement &statement) {
    const T least = sizeof(T) == 4 && statement.has("ftz") ? std::numeric_limits<T>::min() : 0;
    return [least](T x) { return std::abs(x) < least ? std::copysign(T(0), x) : x; };
}

// An approximate instruction errs by up to two units in the last place. Powers of two stay exact.
float roughened(float x) {
    const auto bits = __builtin_bit_cast(uint32_t, x);
    if (!std::isnormal(x) || !(bits & 0x7FFFFF)) return x;
    return __builtin_bit_cast(float, bits + (bits * 2654435761u >> 16) % 5 - 2);
}

// Two values compare in one of four ways, and a comparison is the set of ways in which it holds.
enum Outcome : uint32_t { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

template <class T, class Flush> Action comparison(const Statement &statement, Flush flush) {
    static const auto &comparisons = *new std::map<string, uint32_t>{
        {"eq", EQUAL}, {"ne", LESS | GREATER}, {"lt", LESS}, {"le", LESS | EQUAL}, {"gt", GREATER},
        {"ge", GREATER | EQUAL}, {"lo", LESS}, {"ls", LESS | EQUAL}, {"hi", GREATER}, {"hs", GREATER | EQUAL},
        {"num", LESS | EQUAL | GREATER}, {"nan", UNORDERED}};
    const string &name = statement.modifiers[0];
    // A last letter "u", as in "ltu", makes a comparison hold for NaN too.
    const uint32_t ways = name.back() == 'u' ? comparisons.at(name.substr(0, 2)) | UNORDERED : comparisons.at(name);
    return lanewise<T, T>(statement, [=](T a, T b) -> uint32_t {
        a = flush(a), b = flush(b);
        return (ways & (a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED)) != 0;
    });
}

template <class T> Action float_action(const Statement &statement) {
    const string &name = statement.name;
    const auto flush = flusher<T>(statement);
    const bool rough = sizeof(T) == 4 && (statement.has("approx") || statement.has("full"));
    auto flushed = [=](auto function) { return [=](auto... x) -> T { return flush(function(flush(x)...)); }; };
    auto unary = [&](auto function) { return lanewise<T>(statement, flushed(function)); };
    auto binary = [&](auto function) { return lanewise<T, T>(statement, flushed(function)); };
    auto approximate = [=](T x) -> T { return rough ? roughened(x) : x; };

    if (statement.has("sat")) return {};
    if (name == "setp") return comparison<T>(statement, flush);
    if (name == "add") return binary([](T a, T b) { return a + b; });
    if (name == "sub") return binary([](T a, T b) { return a - b; });
    if (name == "mul") return binary([](T a, T b) { return a * b; });
    if (name == "div") return binary([=](T a, T b) { return approximate(a / b); });
    if (name == "min") return binary([](T a, T b) { return a < b || b != b ? a : b; });
    if (name == "max") return binary([](T a, T b) { return a > b || b != b ? a : b; });
    if (name == "copysign") return binary([](T a, T b) { return std::copysign(b, a); });
    if (name == "fma" || name == "mad")
        return lanewise<T, T, T>(statement, flushed([](T a, T b, T c) { return std::fma(a, b, c); }));
    if (name == "neg") return unary([](T x) { return -x; });
    if (name == "abs") return unary([](T x) { return std::abs(x); });

    static const auto &functions = *new std::map<string, T (*)(T)>{
        {"rcp", [](T x) { return 1 / x; }},       {"sqrt", [](T x) { return std::sqrt(x); }},
        {"ex2", [](T x) { return std::exp2(x); }}, {"rsqrt", [](T x) { return 1 / std::sqrt(x); }},
        {"lg2", [](T x) { return std::log2(x); }}, {"tanh", [](T x) { return std::tanh(x); }},
        {"sin", [](T x) { return std::sin(x); }},  {"cos", [](T x) { return std::cos(x); }}};
    if (!functions.count(name)) return {};
    return unary([=, function = functions.at(name)](T x) { return approximate(function(x)); });
}

// `Wide` has twice the bits of `T`.
template <class T, class Wide> Action product(const Statement &statement) {
    const bool adding = statement.name == "mad";
    auto high = [](T a, T b) { return T(Wide(a) * Wide(b) >> 8 * sizeof(T)); };
    if (statement.has("hi"))
        return adding ? lanewise<T, T, T>(statement, [=](T a, T b, T c) { return T(high(a, b) + c); })
                      : lanewise<T, T>(statement, high);
    if (statement.has("lo"))
        return adding ? lanewise<T, T, T>(statement, [](T a, T b, T c) { return T(a * b + c); })
                      : lanewise<T, T>(statement, [](T a, T b) { return T(a * b); });
    if constexpr (sizeof(T) < 8)
        return adding ? lanewise<T, T, Wide>(statement, [](T a, T b, Wide c) { return Wide(Wide(a) * b + c); })
                      : lanewise<T, T>(statement, [](T a, T b) { return Wide(Wide(a) * b); });
    return {};
}

// The instructions whose result depends on whether the type has a sign. Overflow wraps, by -fwrapv.
template <class T, class Wide> Action integer_action(const Statement &statement) {
    constexpr uint32_t BITS = 8 * sizeof(T);
    constexpr bool SIGNED = std::is_signed_v<T>;
    const string &name = statement.name;
    auto binary = [&](auto function) { return lanewise<T, T>(statement, function); };

    if (name == "setp") return comparison<T>(statement, [](T x) { return x; });
    if (name == "mul" || name == "mad") return product<T, Wide>(statement);
    if (name == "min") return binary([](T a, T b) { return std::min(a, b); });
    if (name == "max") return binary([](T a, T b) { return std::max(a, b); });
    if (name == "div") return binary([](T a, T b) { return T(!b ? -1 : SIGNED && b == T(-1) ? -a : a / b); });
    if (name == "rem") return binary([](T a, T b) { return T(!b ? -1 : SIGNED && b == T(-1) ? 0 : a % b); });
    if (name == "abs") return lanewise<T>(statement, [](T x) { return T(x < 0 ? -x : x); });
    if (name == "shr")
        return lanewise<T, uint32_t>(statement, [](T x, uint32_t by) { return T(by < BITS ? x >> by : -(x < 0)); });
    if (name == "bfe")
        return lanewise<T, uint8_t, uint8_t>(statement, [](T x, uint32_t first, uint32_t length) {
            if (first >= BITS || !length) return T(length && x < 0 ? -1 : 0);
            length = std::min(length, BITS - first);
            return T(T(x << (BITS - first - length)) >> (BITS - length));
        });
    return {};
}

// The instructions that take a value as bits, whatever its type.
template <class T> Action bit_action(const Statement &statement) {
    constexpr uint32_t BITS = 8 * sizeof(T);
    const string &name = statement.name;
    auto binary = [&](auto function) { return lanewise<T, T>(statement, function); };

    if (name == "mov") return lanewise<T>(statement, [](T x) { return x; });
    if (name == "selp") return lanewise<T, T, uint32_t>(statement, [](T a, T b, uint32_t p) { return p & 1 ? a : b; });
    if (statement.types()[0][0] == 'f' || statement.has("cc") || statement.has("sat")) return {};
    if (name == "add") return binary([](T a, T b) { return T(a + b); });
    if (name == "sub") return binary([](T a, T b) { return T(a - b); });
    if (name == "and") return binary([](T a, T b) { return T(a & b); });
    if (name == "or") return binary([](T a, T b) { return T(a | b); });
    if (name == "xor") return binary([](T a, T b) { return T(a ^ b); });
    if (name == "not") return lanewise<T>(statement, [](T x) { return T(~x); });
    if (name == "neg") return lanewise<T>(statement, [](T x) { return T(-x); });
    if (name == "popc") return lanewise<T>(statement, [](T x) { return __builtin_popcountll(x); });
    if (name == "clz") return lanewise<T>(statement, [](T x) { return x ? __builtin_clzll(x) - 64 + BITS : BITS; });
    if (name == "shl")
        return lanewise<T, uint32_t>(statement, [](T x, uint32_t by) { return T(by < BITS ? x << by : 0); });
    if (name == "brev")
        return lanewise<T>(statement, [](T x) {
            T reversed = 0;
            for (uint32_t bit = 0; bit < BITS; bit++) reversed = reversed << 1 | (x >> bit & 1);
            return reversed;
        });
    if (name == "bfind" && statement.types()[0][0] == 'u')
        return lanewise<T>(statement, [from_top = statement.has("shiftamt")](T x) -> uint32_t {
            return !x ? -1 : from_top ? __builtin_clzll(x) - 64 + BITS : 63 - __builtin_clzll(x);
        });
    // A funnel shift moves two words as one, and keeps the upper word after a shift to the left.
    const bool left = statement.has("l"), wrap = statement.has("wrap");
    if (name == "shf")
        return lanewise<uint32_t, uint32_t, uint32_t>(statement, [=](uint64_t low, uint64_t high, uint32_t by) {
            by = wrap ? by & 31 : std::min(by, 32u);
            return uint32_t(left ? (high << 32 | low) << by >> 32 : (high << 32 | low) >> by);
        });
    if (name == "bfi")
        return lanewise<T, T, uint8_t, uint8_t>(statement, [](T field, T base, uint32_t first, uint32_t length) {
            if (first >= BITS) return base;
            const T mask = (length < BITS ? (T(1) << length) - 1 : T(-1)) << first;
            return T((base & ~mask) | (field << first & mask));
        });
    return {};
}

// `mov.b64 whole, {low, high}` and its inverse.
Action packing(const Statement &statement) {
    const bool joining = statement.operands[1].parts.size() > 1;
    const std::vector<Register> parts = statement.operands[joining].parts;
    const Register whole = statement.operands[!joining].parts[0];
    const int width = bits_of(statement.types()[0]) / parts.size();
    return [=](Warp &warp, Mask mask) {
        const uint64_t field = (uint64_t(1) << width) - 1;
        for_lanes(mask, [&](int lane) {
            uint64_t value = joining ? 0 : warp.bits(whole, lane);
            for (size_t i = 0; i < parts.size(); i++) {
                if (joining) value |= (warp.bits(parts[i], lane) & field) << i * width;
                else warp.set_bits(parts[i], lane, value >> i * width & field);
            }
            if (joining) warp.set_bits(whole, lane, value);
        });
    };
}

// Extends the low bits of a value to all 64, as an integer of the given type.
auto extender(const string &type) {
    const int unused = 64 - bits_of(type);
    const uint64_t kept = type[0] == 's' ? ~uint64_t(0) : ~uint64_t(0) >> unused;
    return [=](uint64_t x) { return uint64_t(int64_t(x << unused) >> unused) & kept; };
}

template <class From> Action conversion_of_integer(const Statement &statement, const string &to, const string &from) {
    const auto widen = extender(from), narrow = extender(to);
    if (statement.has("sat")) return {};
    if (to[0] != 'f') return lanewise<From>(statement, [=](From x) { return narrow(widen(x)); });
    const bool is_signed = from[0] == 's';
    auto value = [=](From x) { return is_signed ? (long double)int64_t(widen(x)) : (long double)widen(x); };
    if (to == "f32") return lanewise<From>(statement, [=](From x) { return float(value(x)); });
    return lanewise<From>(statement, [=](From x) { return double(value(x)); });
}

template <class From> Action conversion_of_float(const Statement &statement, const string &to) {
    if (statement.has("sat") && to == "f32")
        return lanewise<From>(statement, [](From x) { return float(x > 0 ? std::min<From>(x, 1) : 0); });
    if (statement.has("sat") && to == "f64") return {};
    double (*round)(double) = [](double x) { return x; };
    if (statement.has("rni")) round = rint;
    if (statement.has("rzi")) round = trunc;
    if (statement.has("rmi")) round = floor;
    if (statement.has("rpi")) round = ceil;
    const auto flush = flusher<From>(statement);
    const auto flush_result = flusher<float>(statement);
    if (to == "f32") return lanewise<From>(statement, [=](From x) { return flush_result(round(flush(x))); });
    if (to == "f64") return lanewise<From>(statement, [=](From x) { return round(flush(x)); });
    // A float that an integer cannot hold becomes the nearest one that it can, and NaN becomes zero.
    const long double end = std::ldexp(1.0L, bits_of(to) - (to[0] == 's')), least = to[0] == 's' ? -end : 0;
    return lanewise<From>(statement, [=](From x) {
        return x != x ? 0 : uint64_t(__int128(std::clamp<long double>(round(flush(x)), least, end - 1)));
    });
}

Action conversion(const Statement &statement, const string &to, const string &from) {
    if (to == "f16" || from == "f16") return {};
    if (from == "f32") return conversion_of_float<float>(statement, to);
    if (from == "f64") return conversion_of_float<double>(statement, to);
    if (bits_of(from) == 64) return conversion_of_integer<uint64_t>(statement, to, from);
    return conversion_of_integer<uint32_t>(statement, to, from);
}

Action action_by_type(const Statement &statement) {
    const std::vector<string> types = statement.types();
    if (statement.name == "cvt" && types.size() == 2) return conversion(statement, types[0], types[1]);
    if (types.size() != 1 || types[0] == "f16" || statement.operands.size() < 2) return {};
    if (statement.name == "mov" && statement.operands[0].parts.size() + statement.operands[1].parts.size() > 2)
        return packing(statement);

    // A predicate is the lowest bit of its register, and narrow values ignore the bits above them.
    const string &type = types[0];
    const int bits = bits_of(type);
    if (Action action = bits == 64 ? bit_action<uint64_t>(statement) : bit_action<uint32_t>(statement)) return action;
    if (type == "f32") return float_action<float>(statement);
    if (type == "f64") return float_action<double>(statement);
    if (type == "s16") return integer_action<int16_t, int32_t>(statement);
    if (type == "s32") return integer_action<int32_t, int64_t>(statement);
    if (type == "s64") return integer_action<int64_t, __int128>(statement);
    if (bits == 16) return integer_action<uint16_t, uint32_t>(statement);
    if (bits == 32) return integer_action<uint32_t, uint64_t>(statement);
    return integer_action<uint64_t, unsigned __int128>(statement);
}

}  // namespace

Action arithmetic_action(const Statement &statement) {
    const Action action = action_by_type(statement);
    if (!action || !(statement.has("rz") || statement.has("rm") || statement.has("rp"))) return action;
    const int rounding = statement.has("rz") ? FE_TOWARDZERO : statement.has("rm") ? FE_DOWNWARD : FE_UPWARD;
    return [=](Warp &warp, Mask mask) {
        fesetround(rounding);
        action(warp, mask);
        fesetround(FE_TONEAREST);
    };
}
