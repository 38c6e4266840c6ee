#include "formats/plan/plan_file.h"

#include "formats/plan/validate.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/file.h"
#include "support/versions.h"

#include <algorithm>
#include <array>
#include <limits>

namespace dtc {
namespace {

constexpr std::array<char, 8> kMagic = {'D', 'T', 'C', 'P', 'L', 'A', 'N', '\0'};

/// Little-endian, like the FlatBuffer that `bytes` and `checksum` describe.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t version = kPlanFormatVersion;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
};
constexpr int64_t kHeaderBytes = sizeof(Header);

Header readHeader(const InputFile &file) {
  const std::string &path = file.path();
  if (file.size() == 0)
    throw InputError("{}: byte 0: not a plan: the file is empty", path);
  Header header;
  file.read(0, std::min(file.size(), kHeaderBytes), &header);
  if (header.magic != kMagic)
    throw InputError("{}: byte 0: not a plan; `dtc compile` makes one from a recipe", path);
  if (file.size() < kHeaderBytes)
    throw InputError("{}: byte {}: the plan is truncated inside its header", path, file.size());
  if (std::cmp_greater(header.version, kPlanFormatVersion))
    throw InputError("{}: header: the plan has format version {}, newer than this runtime's {}; "
                     "update dtc or compile the plan again",
                     path, header.version, kPlanFormatVersion);
  if (header.version == 0 || header.bytes >= FLATBUFFERS_MAX_BUFFER_SIZE)
    throw InputError("{}: header: the plan is damaged; compile it again", path);
  const int64_t expected = kHeaderBytes + static_cast<int64_t>(header.bytes);
  if (file.size() < expected)
    throw InputError("{}: byte {}: the plan is truncated: it should have {} bytes", path,
                     file.size(), expected);
  if (file.size() > expected)
    throw InputError("{}: byte {}: the plan is damaged: {} bytes follow its end", path, expected,
                     file.size() - expected);
  return header;
}

bool beginsLikeAPlan(const InputFile &file) {
  return file.size() >= std::ssize(kMagic) &&
         std::ranges::equal(file.read(0, kMagic.size()), kMagic);
}

bool isOlder(const Header &header) { return std::cmp_less(header.version, kPlanFormatVersion); }

std::vector<uint8_t> readBuffer(const InputFile &file, const Header &header) {
  const std::string &path = file.path();
  std::vector<uint8_t> buffer(header.bytes);
  file.read(kHeaderBytes, std::ssize(buffer), buffer.data());
  if (checksumOf(buffer.data(), std::ssize(buffer)) != header.checksum)
    throw InputError("{}: bytes {} to {}: the plan is damaged: its checksum does not match; "
                     "compile it again",
                     path, kHeaderBytes, file.size());
  return buffer;
}

InputError mismatchOfSchema(const std::string &path) {
  return InputError("{}: byte {}: the plan is damaged: it does not follow the schema", path,
                    kHeaderBytes);
}

/// The recipe is the same field in every version. This verifies and reads only that field.
std::string readRecipe(const InputFile &file, const Header &header) {
  const std::vector<uint8_t> buffer = readBuffer(file, header);
  flatbuffers::Verifier verifier(buffer.data(), buffer.size());
  if (verifier.VerifyOffset(0) == 0)
    throw mismatchOfSchema(file.path());
  const auto *root = flatbuffers::GetRoot<flatbuffers::Table>(buffer.data());
  if (!root->VerifyTableStart(verifier) ||
      !root->VerifyOffsetRequired(verifier, fb::Plan::VT_RECIPE))
    throw mismatchOfSchema(file.path());
  const auto *recipe = root->GetPointer<const flatbuffers::String *>(fb::Plan::VT_RECIPE);
  if (!verifier.VerifyString(recipe))
    throw mismatchOfSchema(file.path());
  return recipe->str();
}

} // namespace

std::string serializePlan(const fb::PlanT &plan) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Plan::Pack(builder, &plan));
  const Header header{.bytes = builder.GetSize(),
                      .checksum = checksumOf(builder.GetBufferPointer(), builder.GetSize())};
  return std::string(reinterpret_cast<const char *>(&header), kHeaderBytes)
      .append(reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize());
}

void writePlan(const fb::PlanT &plan, const std::string &path) {
  writeFileAtomically(path, serializePlan(plan));
}

fb::PlanT readPlan(const std::string &path) {
  const InputFile file(path);
  const Header header = readHeader(file);
  if (isOlder(header))
    throw InputError("{0}: header: the plan has format version {1}, older than this runtime's {2}; "
                     "`dtc compile {0} -o NEW.plan` compiles it again from the recipe inside it",
                     path, header.version, kPlanFormatVersion);
  const std::vector<uint8_t> buffer = readBuffer(file, header);
  constexpr flatbuffers::uoffset_t kMaxDepth = 64;
  flatbuffers::Verifier verifier(buffer.data(), buffer.size(), kMaxDepth,
                                 std::numeric_limits<flatbuffers::uoffset_t>::max());
  if (!fb::VerifyPlanBuffer(verifier))
    throw mismatchOfSchema(path);
  fb::PlanT plan;
  fb::GetPlan(buffer.data())->UnPackTo(&plan);
  validatePlan(plan, path);
  return plan;
}

std::optional<std::string> readRecipeInPlan(const std::string &path) {
  const InputFile file(path);
  if (!beginsLikeAPlan(file))
    return std::nullopt;
  return readRecipe(file, readHeader(file));
}

std::optional<std::string> recipeOfOlderPlan(const std::string &path) {
  const InputFile file(path);
  if (!beginsLikeAPlan(file))
    return std::nullopt;
  const Header header = readHeader(file);
  return isOlder(header) ? std::optional(readRecipe(file, header)) : std::nullopt;
}

} // namespace dtc
