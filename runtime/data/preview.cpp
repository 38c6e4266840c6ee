#include "runtime/data/preview.h"

#include "formats/plan/element_types.h"
#include "formats/weights/safetensors.h"
#include "runtime/data/io/bytes.h"
#include "runtime/data/loader.h"
#include "support/nearest_name.h"

#include <chrono>
#include <fmt/format.h>

namespace dtc::data {
namespace {

constexpr std::array<std::pair<std::string_view, Split>, 3> kSplits = {
    {{"train", Split::Training}, {"validation", Split::Validation}, {"test", Split::Test}}};

Fields chooseFields(Pipeline &pipeline, const std::vector<std::string> &names) {
  const Fields &all = pipeline.fields();
  std::vector<std::string> known;
  known.reserve(all.size());
  for (const auto &field : all)
    known.push_back(field.first);
  Fields chosen;
  for (const std::string &name : names.empty() ? known : names) {
    if (!all.contains(name))
      throw InputError("--fields: {} has no field '{}', only {}{}", pipeline.path(), name,
                       fmt::join(known, ", "), didYouMean(name, known));
    chosen[name] = all.at(name);
  }
  return chosen;
}

std::set<std::string> namesOf(const Fields &fields) {
  std::set<std::string> names;
  for (const auto &field : fields)
    names.insert(field.first);
  return names;
}

void describe(Catalog &catalog, std::string_view name, Split split, const PreviewOptions &options) {
  Pipeline pipeline = catalog.pipeline(split);
  const Fields fields = chooseFields(pipeline, options.fields);
  const int64_t examples = catalog.examples(split, pipeline.prepare(namesOf(fields))).size();
  fmt::print("{}: {} examples in {}\n", name, examples, pipeline.path());
  for (const auto &[field, spec] : fields)
    fmt::print("  {:<18}{}\n", field, spec.str());
}

/// The rows of each field, until the file can be written one field after another.
class Dump {
public:
  Dump(std::string path, const Fields &fields) : path_(std::move(path)), fields_(fields) {
    for (size_t i = 0; i < fields.size(); ++i)
      spools_.push_back(std::make_unique<Spool>(path_));
  }

  void add(const Loader::Loaded &loaded) {
    size_t i = 0;
    for (const auto &field : fields_) {
      spools_[i]->append(loaded.parts[i].data(), loaded.batch.count * field.second.bytes());
      ++i;
    }
    rows_ += loaded.batch.count;
  }

  void write() const {
    constexpr int64_t kPartBytes = 1 << 20;
    std::vector<SafetensorsWriter::Entry> entries(fields_.begin(), fields_.end());
    for (auto &[name, spec] : entries)
      spec.shape.insert(spec.shape.begin(), rows_);
    SafetensorsWriter writer(path_, entries);
    for (const auto &spool : spools_) {
      for (int64_t at = 0; at < spool->size(); at += kPartBytes) {
        const std::string part = spool->read(at, std::min(kPartBytes, spool->size() - at));
        writer.write(part.data(), std::ssize(part));
      }
    }
    writer.commit();
  }

private:
  std::string path_;
  const Fields &fields_;
  std::vector<std::unique_ptr<Spool>> spools_;
  int64_t rows_ = 0;
};

/// Inputs that take whole batches of the fields, on one rank.
std::vector<InputLoader> inputsFor(const Fields &fields, int64_t batchSize) {
  std::vector<InputLoader> inputs;
  for (const auto &[name, spec] : fields) {
    fb::TensorT tensor;
    tensor.dtype = toPlanType(spec.dtype);
    tensor.shape = spec.shape;
    tensor.shape.insert(tensor.shape.begin(), batchSize);
    inputs.emplace_back(tensor, Mesh{{1}}, 0, batchSize, name, spec);
  }
  return inputs;
}

void load(Catalog &catalog, Split split, int64_t batchSize, const PreviewOptions &options) {
  const Recipe::Data &data = catalog.table();
  const int64_t workers = data.options->workers;
  Pipeline pipeline = catalog.pipeline(split);
  const Fields fields = chooseFields(pipeline, options.fields);
  Batches batches(catalog, split, std::move(pipeline), namesOf(fields), batchSize,
                  /*feedsModel=*/false);
  SoloGroup alone;
  batches.dropDamaged(alone, workers);
  Loader loader(batches, inputsFor(fields, batchSize), workers, data.options->prefetch);
  std::optional<Dump> dump;
  if (!options.output.empty())
    dump.emplace(options.output, fields);

  const auto start = std::chrono::steady_clock::now();
  const int64_t first = options.step.value_or(1) - 1;
  int64_t rows = 0;
  for (int64_t done = 0; done < options.batches.value_or(1) && batches[first + done]; ++done) {
    const Loader::Loaded &loaded = loader.wait(first + done);
    rows += loaded.batch.count;
    if (dump)
      dump->add(loaded);
    loader.release();
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  if (rows == 0)
    throw InputError("--step: the {} examples end before batch {}", batches.examples().size(),
                     first + 1);
  if (dump)
    dump->write();
  fmt::print("Loaded {} examples at {:.0f} a second, with {} worker{}\n", rows, rows / time.count(),
             workers, workers == 1 ? "" : "s");
}

void writeCaptions(Catalog &catalog, const std::string &path) {
  const Recipe::Data &data = catalog.table();
  if (data.format != "image_text")
    throw data.error("data.format", "only \"image_text\" has captions for --captions");
  AtomicFile file(path);
  std::set<Dataset *> written;
  std::string pending;
  for (const auto &[name, split] : kSplits) {
    if (!catalog.has(split) || !written.insert(&catalog.dataset(split)).second)
      continue;
    catalog.dataset(split).visitText([&](std::string_view text) {
      if (pending.append(text).size() >= 1 << 16)
        file.write(std::exchange(pending, {}));
    });
  }
  file.write(pending);
  file.commit();
}

} // namespace

void previewData(const Recipe::Data &data, int64_t seed, int64_t evalBatchSize,
                 const PreviewOptions &options) {
  if (!options.captions.empty()) {
    // The captions come first, so their tokens need not exist yet.
    Recipe::Data plain = data;
    const auto keys = std::make_shared<DataOptions>(*data.options);
    keys->captionTokens.clear();
    plain.options = keys;
    Catalog catalog(plain, {.warns = true});
    return writeCaptions(catalog, options.captions);
  }
  Catalog catalog(data, {.seed = seed, .warns = true});
  bool found = false;
  for (const auto &[name, split] : kSplits) {
    if (!catalog.has(split) || options.split.value_or(std::string(name)) != name)
      continue;
    if (options.batches || options.step || !options.output.empty())
      return load(catalog, split, split == Split::Training ? data.batchSize : evalBatchSize,
                  options);
    describe(catalog, name, split, options);
    found = true;
  }
  if (!found)
    throw data.error("data." + options.split.value_or("train"), "missing");
  fmt::print("{}", catalog.names().summary());
}

} // namespace dtc::data
