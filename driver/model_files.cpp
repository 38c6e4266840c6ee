#include "driver/model_files.h"

#include "formats/weights/blocks.h"
#include "formats/weights/safetensors.h"
#include "frontends/lang/syntax/lexer.h"
#include "frontends/torch/archive/archive.h"
#include "support/checksum.h"
#include "support/source_file.h"

#include <algorithm>
#include <filesystem>

namespace dtc {
namespace {

namespace fs = std::filesystem;

using lang::Token;
/// By the path from the main file's folder. The main file's own is empty, so it may be renamed.
using Parts = Fingerprints::mapped_type;

/// Checkpoints keep these checksums, so what goes into them must stay the same between releases.
void add(Checksum &checksum, std::string_view text) {
  checksum.add(text.data(), std::ssize(text));
  checksum.add("", 1);
}

/// The files that import statements name: "a/b.dt" for `from a.b import c` and `import a.b as c`.
std::vector<std::string> importsIn(const std::vector<Token> &tokens) {
  std::vector<std::string> files;
  bool namesFiles = false, isFrom = false;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Token &token = tokens[i];
    if (token.kind == Token::Kind::Newline)
      namesFiles = isFrom = false;
    if (token.kind != Token::Kind::Name)
      continue;
    if (token.text == "from" || token.text == "import") {
      namesFiles = !std::exchange(isFrom, token.text == "from");
    } else if (namesFiles && tokens[i - 1].text == ".") {
      files.back().insert(files.back().rfind('.'), "/" + token.text);
    } else if (namesFiles && token.text != "as" && tokens[i - 1].text != "as") {
      files.push_back(token.text + ".dt");
    }
  }
  return files;
}

void addSource(const fs::path &main, const fs::path &relative, Parts &parts) {
  const fs::path path = relative.empty() ? main : main.parent_path() / relative;
  const lang::SourceFile file(path, readSourceFile(path), /*inLibrary=*/false);
  const std::vector<Token> tokens = lang::tokenize(file);
  Checksum checksum;
  for (const Token &token : tokens) {
    add(checksum, std::to_string(static_cast<int>(token.kind)));
    add(checksum, token.text);
  }
  parts[relative] = digitsOf(checksum.value());
  // What is not beside the file comes from the library.
  for (const std::string &name : importsIn(tokens))
    if (const fs::path beside = relative.parent_path() / name;
        !parts.contains(beside) && beside != main.filename() &&
        fs::is_regular_file(main.parent_path() / beside))
      addSource(main, beside, parts);
}

void add(Checksum &checksum, const torch::Graph &graph);

void add(Checksum &checksum, const torch::Argument &argument) {
  using torch::Argument;
  std::visit(
      [&]<typename T>(const T &value) {
        if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>)
          add(checksum, fmt::format("{}", value));
        else if constexpr (std::is_same_v<T, DType>)
          add(checksum, nameOf(value));
        else if constexpr (std::is_same_v<T, Argument::Reference>)
          add(checksum, value.name);
        else if constexpr (std::is_same_v<T, std::shared_ptr<torch::Graph>>)
          add(checksum, *value);
        else if constexpr (std::is_same_v<T, Argument::List>)
          std::ranges::for_each(value, [&](const Argument &item) { add(checksum, item); });
        add(checksum, "");
      },
      argument.value);
}

void add(Checksum &checksum, const torch::Graph &graph) {
  for (const torch::Node &node : graph.nodes) {
    add(checksum, node.target());
    for (const torch::Node::Input &input : node.inputs) {
      add(checksum, input.name);
      add(checksum, input.argument);
    }
  }
  for (const torch::Argument &output : graph.outputs)
    add(checksum, output);
}

std::map<std::string, StoredPart> tensorsOf(const torch::Archive &archive) {
  std::map<std::string, StoredPart> tensors;
  for (const auto &[name, tensor] : archive.tensors)
    if (tensor.fileOffset)
      tensors[name] = {archive.path, *tensor.fileOffset, tensor.spec.dtype,
                       Shard::whole(tensor.spec.shape), tensor.strides};
  return tensors;
}

/// The graph, and the constants, which no checkpoint holds.
std::string fingerprintOf(const torch::Archive &archive) {
  Checksum checksum;
  add(checksum, archive.program.graph);
  const std::map<std::string, StoredPart> tensors = tensorsOf(archive);
  PartReader reader;
  for (const torch::Program::Input &input : archive.program.inputs) {
    using Kind = torch::Program::Kind;
    if (input.kind != Kind::Data && input.kind != Kind::Parameter && !input.isPersistent &&
        tensors.contains(input.name))
      streamStored({tensors.at(input.name)}, archive.tensors.at(input.name).spec, reader,
                   [&](auto bytes) { checksum.add(bytes.data(), std::ssize(bytes)); });
  }
  return digitsOf(checksum.value());
}

} // namespace

Fingerprints fingerprintSources(const Recipe &recipe) {
  Fingerprints fingerprints;
  for (const auto &[key, path] : recipe.sourceFiles()) {
    if (std::error_code absent; !fs::is_regular_file(path, absent))
      continue;
    if (hasExtension(path, ".pt2"))
      fingerprints[key][""] = fingerprintOf(torch::Archive::read(path));
    else
      addSource(path, "", fingerprints[key]);
  }
  return fingerprints;
}

std::map<std::string, StoredPart> listTensors(const std::string &file) {
  if (hasExtension(file, ".pt2"))
    return tensorsOf(torch::Archive::read(file));
  std::map<std::string, StoredPart> tensors;
  for (const auto &[name, tensor] : readSafetensorsHeader(InputFile(file))) {
    const Shard whole = Shard::whole(tensor.spec.shape);
    tensors[name] = {file, tensor.offset, tensor.spec.dtype, whole, whole.strides()};
  }
  return tensors;
}

} // namespace dtc
