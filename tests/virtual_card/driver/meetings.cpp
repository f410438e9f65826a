// Shuffles, votes and warp barriers: the instructions at which the lanes of a warp meet.
#include "kernel.h"

namespace {

struct Meeting {
    Warp &warp;
    const std::vector<Instruction> &instructions;

    const Instruction &instruction(int lane) const { return instructions[warp.next[lane]]; }
    const Statement &statement(int lane) const { return *instruction(lane).statement; }
    uint32_t operand(int lane, size_t index) const { return warp.bits(statement(lane).operands[index].parts[0], lane); }

    // The last operand names the lanes that take part. Only a barrier does without those that have ended.
    Mask members(int lane) const {
        const Mask named = operand(lane, statement(lane).operands.size() - 1);
        return instruction(lane).kind == Instruction::WARP_BARRIER ? named & warp.alive : named;
    }

    bool is_complete(int lane) const {
        const Mask lanes = members(lane);
        bool complete = (lanes & ~warp.waiting) == 0 && lanes >> lane & 1;
        for_lanes(lanes & warp.waiting, [&](int other) {
            if (warp.next[other] != warp.next[lane])
                complete = complete && instruction(other).kind == instruction(lane).kind && members(other) == lanes;
        });
        return complete;
    }

    void shuffle(Mask lanes) const {
        const Statement &first = statement(__builtin_ctz(lanes));
        const bool up = first.has("up"), down = first.has("down"), butterfly = first.has("bfly");
        Lanes<uint32_t> values{};
        for_lanes(lanes, [&](int lane) { values[lane] = operand(lane, 1); });
        for_lanes(lanes, [&](int lane) {
            const int by = operand(lane, 2) & 31, clamp = operand(lane, 3) & 31, segment = operand(lane, 3) >> 8 & 31;
            const int limit = (lane & segment) | (clamp & ~segment);
            int source = up ? lane - by : down ? lane + by : butterfly ? lane ^ by : (lane & segment) | (by & ~segment);
            const bool in_range = up ? source >= limit : source <= limit;
            if (!in_range) source = lane;
            if (!(lanes >> source & 1)) warp.launch->fault("a shuffle reads a lane that takes no part");
            const std::vector<Register> &results = statement(lane).operands[0].parts;
            warp.set_bits(results[0], lane, values[source]);
            if (results.size() > 1) warp.set_bits(results[1], lane, in_range);
        });
    }

    void vote(Mask lanes) const {
        Mask votes = 0;
        for_lanes(lanes, [&](int lane) {
            votes |= ((operand(lane, 1) & 1) ^ statement(lane).operands[1].parts[0].negated) << lane;
        });
        const Statement &first = statement(__builtin_ctz(lanes));
        const bool all = votes == lanes, any = votes != 0;
        const Mask result = first.has("ballot") ? votes : first.has("all") ? all : first.has("any") ? any : all || !any;
        for_lanes(lanes, [&](int lane) { warp.set_bits(statement(lane).operands[0].parts[0], lane, result); });
    }

    void hold(int leader) const {
        const Mask lanes = members(leader);
        const Instruction::Kind kind = instruction(leader).kind;
        if (kind == Instruction::WARP_BARRIER) {
            warp.barrier_time = ++barrier_clock;
        } else {
            // Lanes may meet from both sides of a branch, but a card then takes a much slower path.
            bool split = false;
            for_lanes(lanes, [&](int lane) { split |= warp.next[lane] != warp.next[leader]; });
            if (split) warp.launch->fault("a shuffle or vote in diverged lanes is split by a branch");
            warp.launch->counts.shuffles++;
            warp.launch->counts.split_shuffles += split;
            kind == Instruction::SHUFFLE ? shuffle(lanes) : vote(lanes);
        }
        for_lanes(lanes, [&](int lane) { warp.next[lane]++; });
        warp.waiting &= ~lanes;
    }
};

}  // namespace

bool meet(Warp &warp, const std::vector<Instruction> &instructions) {
    const Meeting meeting{warp, instructions};
    bool stuck = false;
    for (int lane = 0; lane < LANES; lane++) {
        if (!(warp.waiting >> lane & 1) || meeting.instruction(lane).kind == Instruction::BLOCK_BARRIER) continue;
        if (meeting.is_complete(lane)) {
            meeting.hold(lane);
            return true;
        }
        stuck = true;
    }
    if (stuck)
        throw FatalFault{CUDA_ERROR_LAUNCH_FAILED,
                         "a shuffle, vote or warp barrier in diverged lanes waits for lanes that never come"};
    return false;
}
