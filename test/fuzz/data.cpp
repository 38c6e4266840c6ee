// Data in any format, of which two batches are loaded. An input begins with the name of its form.
#include "runtime/data/damage.h"
#include "runtime/data/parsers/tf_example.h"
#include "runtime/data/preview.h"
#include "test/fuzz/harness.h"

#include <map>

namespace dtc::fuzz {
namespace {

struct Form {
  std::vector<std::string> files;
  /// Of the table [data].
  std::string keys;
};

const std::map<std::string_view, Form> &forms() {
  const std::string crop = "\ntransforms = [{ name = 'random_resized_crop', size = 4 }]";
  const std::string pairs = "\nformat = 'image_text'\nsequence_length = 4" + crop;
  static const std::map<std::string_view, Form> kForms = {
      {"safetensors", {{"a.safetensors"}, "train = 'a.safetensors'"}},
      {"npy", {{"npy/x.npy"}, "train = 'npy'"}},
      {"npz", {{"a.npz"}, "train = 'a.npz'"}},
      {"idx", {{"images-idx3", "labels-idx1"}, "format = 'idx'\ntrain = 'images-idx3'"}},
      {"cifar", {{"data_batch_1"}, "format = 'cifar'\ntrain = 'data_batch_1'"}},
      {"image", {{"images/a/0.jpg"}, "format = 'image_folder'\ntrain = 'images'" + crop}},
      {"tfrecord",
       {{"a.tfrecord", "a.tfrecord.idx"}, "format = 'tfrecord'\ntrain = 'a.tfrecord'" + crop}},
      {"tar", {{"a.tar"}, "train = 'a.tar'\nfields.label = 'cls'" + pairs}},
      {"table", {{"a.csv", "0.png"}, "train = 'a.csv'" + pairs}},
      {"tokens", {{"a.npy"}, "format = 'tokens'\ntrain = 'a.npy'\nsequence_length = 2"}},
      {"text", {{"a.txt"}, "format = 'text'\ntrain = 'a.txt'\nsequence_length = 2"}}};
  return kForms;
}

/// A record's checksums would keep nearly every change from this parser.
void tryExample(std::string_view message) {
  try {
    data::parseExample(message);
  } catch (const data::Damage &damage) {
    throw InputError("{}", damage.what());
  }
}

} // namespace

void tryInput(std::string_view input) {
  const std::vector<std::string_view> named = split(input, 2);
  const auto form = forms().find(named[0]);
  if (form == forms().end())
    return tryExample(named[1]);
  const auto &[files, keys] = form->second;
  const std::vector<std::string_view> contents = split(named[1], files.size());
  for (size_t i = 0; i < files.size(); ++i)
    writeFile(files[i], contents[i]);
  const Recipe recipe =
      recipeOf("model.source = 'model.dt'\n[data]\nbatch_size = 1\nworkers = 1\n" + keys);
  data::previewData(recipe.data, recipe.seed, recipe.evalBatchSize(), {.batches = 2});
}

} // namespace dtc::fuzz
