#include "ptx.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <sstream>
#include <stdexcept>

using std::string;
using Words = std::vector<string>;

int bits_of(const string &type) {
    static const auto &widths = *new std::set<string>{"8", "16", "32", "64"};
    if (type == "pred") return 1;
    return type.find_first_of("busf") == 0 && widths.count(type.substr(1)) ? std::stoi(type.substr(1)) : 0;
}

bool Statement::has(const string &modifier) const {
    return std::find(modifiers.begin(), modifiers.end(), modifier) != modifiers.end();
}

Words Statement::types() const {
    Words found;
    std::copy_if(modifiers.begin(), modifiers.end(), std::back_inserter(found), bits_of);
    return found;
}

namespace {

Words split(const string &text, const char *separators) {
    Words words;
    for (size_t start = text.find_first_not_of(separators); start != string::npos;) {
        const size_t stop = text.find_first_of(separators, start);
        words.push_back(text.substr(start, stop - start));
        start = text.find_first_not_of(separators, stop);
    }
    return words;
}

// Leaves out comments, and the directives that end with their line rather than with a semicolon.
string without_remarks(const string &ptx) {
    string result;
    for (string line : split(ptx, "\n")) {
        line = line.substr(0, line.find("//"));
        const Words words = split(line, " \t");
        if (!words.empty() && words[0] != ".loc" && words[0] != ".file") result += line + "\n";
    }
    return result;
}

class Parser {
  public:
    Program parse(const string &ptx, const string &kernel) {
        const size_t entry = ptx.find(".entry " + kernel + "(");
        if (entry == string::npos) throw std::invalid_argument(kernel);
        const size_t open = ptx.find('(', entry), close = ptx.find(')', open), body = ptx.find('{', close);
        for (const string &parameter : split(ptx.substr(open + 1, close - open - 1), ","))
            if (parameter.find(".param") != string::npos) declare_parameter(parameter);
        const Words limits = split(ptx.substr(close + 1, body - close - 1), " \t\n,");
        if (auto limit = std::find(limits.begin(), limits.end(), ".maxntid"); limit != limits.end())
            program.most_threads = std::stoi(limit[1]);
        declare_memory(ptx);
        read_body(ptx, body);
        return program;
    }

  private:
    Program program;
    std::map<string, uint64_t> addresses;  // Each is within the parameters, the shared or the local memory.
    std::map<string, bool> wide_families;  // For "%rd", whether %rd1, %rd2 and so on have 64 bits.
    std::map<string, Register> registers;
    std::map<string, uint32_t> labels;

    // Takes a declaration such as ".shared .align 4 .b8 name[12]", and returns the variable's size.
    uint32_t place_variable(const string &declaration, uint32_t &end) {
        uint32_t size = 0, alignment = 1;
        const Words words = split(declaration.substr(0, declaration.find('[')), " \t\n;");
        for (size_t i = 0; i + 1 < words.size(); i++) {
            if (words[i] == ".align") alignment = std::stoi(words[i + 1]);
            if (words[i][0] == '.' && bits_of(words[i].substr(1))) size = bits_of(words[i].substr(1)) / 8;
        }
        alignment = std::max(alignment, size);
        if (const size_t bracket = declaration.find('['); bracket != string::npos)
            size *= atoi(declaration.c_str() + bracket + 1);
        addresses[words.back()] = end = (end + alignment - 1) / alignment * alignment;
        end += size;
        return size;
    }

    void declare_parameter(const string &declaration) {
        const uint32_t size = place_variable(declaration, program.parameter_bytes);
        program.parameters.push_back({program.parameter_bytes - size, size});
    }

    void declare_shared(const string &declaration) {
        constexpr uint32_t GAP = 1024;
        uint32_t end = program.in_shared_array.size() + GAP;
        const uint32_t size = place_variable(declaration, end);
        program.in_shared_array.resize(end - size, false);
        program.in_shared_array.resize(end, true);
        program.shared_bytes += size;
    }

    void declare_memory(const string &ptx) {
        Words dynamic;
        for (const string &line : split(ptx, "\n")) {
            const Words words = split(line, " \t");
            auto has = [&](const char *word) { return std::count(words.begin(), words.end(), word); };
            if (has(".shared") && has(".extern")) dynamic.push_back(line);
            else if (has(".shared")) declare_shared(line);
            else if (has(".local")) place_variable(line, program.local_bytes);
        }
        // All dynamic arrays begin at one place.
        if (!dynamic.empty()) declare_shared(".shared .align 16 .b8 dynamic[]");
        for (const string &line : dynamic) {
            uint32_t end = program.in_shared_array.size();
            place_variable(line, end);
        }
    }

    void read_body(const string &ptx, size_t at) {
        std::vector<std::pair<size_t, string>> branches;
        for (int depth = 0;;) {
            at = ptx.find_first_not_of(" \t\n", at);
            if (ptx[at] == '{' || ptx[at] == '}') {
                depth += ptx[at++] == '{' ? 1 : -1;
                if (depth == 0) break;
                continue;
            }
            const size_t word_end = ptx.find_first_of(" \t\n", at);
            if (ptx[word_end - 1] == ':') {
                labels[ptx.substr(at, word_end - 1 - at)] = program.statements.size();
                at = word_end;
                continue;
            }
            const string text = ptx.substr(at, ptx.find(';', at) - at);
            at += text.size() + 1;
            if (text.rfind(".reg", 0) == 0) declare_registers(text);
            if (text[0] == '.') continue;
            program.statements.push_back(read_statement(text));
            if (program.statements.back().name == "bra")
                branches.push_back({program.statements.size() - 1, split(text, " \t\n").back()});
        }
        for (const auto &[number, label] : branches) program.statements[number].target = labels.at(label);
        program.statements.push_back(read_statement("ret"));
    }

    // Takes ".reg .b64 %rd<12>" or ".reg .b32 low, high".
    void declare_registers(const string &text) {
        const Words words = split(text, " \t\n,.");
        for (size_t i = 2; i < words.size(); i++)
            wide_families[words[i].substr(0, words[i].find('<'))] = bits_of(words[1]) == 64;
    }

    Statement read_statement(const string &text) {
        Statement statement;
        statement.text = text;
        std::istringstream stream(text);
        string opcode, rest;
        stream >> opcode;
        if (opcode[0] == '@') {
            statement.guarded = true;
            statement.guard = register_for(opcode.substr(1), statement);
            stream >> opcode;
        }
        statement.modifiers = split(opcode, ".");
        statement.name = statement.modifiers[0];
        statement.modifiers.erase(statement.modifiers.begin());
        std::getline(stream, rest, ';');
        for (size_t at = rest.find_first_not_of(" \t\n,"); at != string::npos && statement.name != "bra";) {
            const size_t stop = rest.find(',', rest[at] == '{' ? rest.find('}', at) : at);
            statement.operands.push_back(read_operand(rest.substr(at, stop - at), statement));
            at = rest.find_first_not_of(" \t\n,", stop);
        }
        return statement;
    }

    Operand read_operand(const string &text, Statement &statement) {
        Operand operand;
        const size_t plus = text.find('+');
        if (plus != string::npos) operand.offset = atoll(text.c_str() + plus + 1);
        for (const string &word : split(text.substr(0, plus), " \t\n,{}[]|"))
            operand.parts.push_back(register_for(word, statement));
        return operand;
    }

    Register register_for(const string &word, Statement &statement) {
        if (word[0] == '!') {
            Register predicate = register_for(word.substr(1), statement);
            predicate.negated = true;
            return predicate;
        }
        if (auto known = registers.find(word); known != registers.end()) return known->second;
        const string letters = word.substr(0, word.find_last_not_of("0123456789") + 1);
        const string &family = wide_families.count(word) ? word : letters;
        if (wide_families.count(family)) return new_register(word, wide_families[family]);
        const Register added = new_register(word, true);
        if (word[0] == '%') program.specials[word] = added;
        else if (addresses.count(word)) program.constants.push_back({added, addresses[word]});
        else if (isdigit(word[0]) || word[0] == '-') program.constants.push_back({added, number(word)});
        else if (word != "_") statement.understood = false, registers.erase(word);
        return added;
    }

    Register new_register(const string &word, bool wide) {
        const Register added{program.places, wide};
        program.places += wide ? 2 : 1;
        return registers[word] = added;
    }

    // Floats are written as their bits, as in 0f3F800000.
    static uint64_t number(const string &word) {
        const bool is_float = word.size() > 2 && word[0] == '0' && (word[1] == 'f' || word[1] == 'd');
        return is_float ? strtoull(word.c_str() + 2, nullptr, 16) : strtoull(word.c_str(), nullptr, 0);
    }
};

}  // namespace

Program parse(const string &ptx, const string &kernel) { return Parser().parse(without_remarks(ptx), kernel); }
