#include "runtime/data/loader.h"

namespace dtc::data {

Loader::Loader(const Batches &batches, std::vector<InputLoader> inputs, int64_t workers,
               int64_t depth)
    : batches_(batches), inputs_(std::move(inputs)), workers_(workers), depth_(depth) {
  std::set<int64_t> rows;
  for (const InputLoader &input : inputs_)
    for (const int64_t row : input.batchRows())
      rows.insert(row);
  rows_.assign(rows.begin(), rows.end());
  // A few tasks for each worker even out their loads. An even size keeps mixup's pairs together.
  rowsPerTask_ = 2 * (std::ssize(rows_) / (8 * workers) + 1);
}

void Loader::enqueue(std::vector<std::vector<std::byte>> parts) {
  std::optional<Batches::Batch> batch = batches_[first_ + std::ssize(slots_)];
  if (!batch)
    return;
  while (parts.size() < inputs_.size())
    parts.emplace_back(inputs_[parts.size()].bytes());
  {
    const std::lock_guard lock(mutex_);
    slots_.push_back({{*std::move(batch), std::move(parts)}});
  }
  hasWork_.notify_all();
}

const Loader::Loaded &Loader::wait(int64_t number) {
  if (slots_.empty() || number != first_) {
    stop();
    first_ = number;
    for (int64_t i = 0; i < depth_; ++i)
      enqueue({});
    for (int64_t i = 0; i < workers_; ++i)
      threads_.emplace_back([this] { work(); });
  }
  std::unique_lock lock(mutex_);
  const Slot &slot = slots_.at(0);
  isReady_.wait(lock, [&] { return slot.finished == std::ssize(rows_); });
  if (slot.error)
    std::rethrow_exception(slot.error);
  return slot.loaded;
}

void Loader::release() {
  std::vector<std::vector<std::byte>> parts = std::move(slots_.front().loaded.parts);
  {
    const std::lock_guard lock(mutex_);
    slots_.pop_front();
  }
  ++first_;
  enqueue(std::move(parts));
  if (slots_.empty())
    stop();
}

void Loader::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  hasWork_.notify_all();
  threads_.clear();
  slots_.clear();
  stopping_ = false;
}

void Loader::work() {
  const int64_t total = std::ssize(rows_);
  Batches::Maker maker(batches_);
  std::unique_lock lock(mutex_);
  while (true) {
    auto open = slots_.end();
    hasWork_.wait(lock, [&] {
      open = std::ranges::find_if(slots_, [&](const Slot &slot) { return slot.taken < total; });
      return stopping_ || open != slots_.end();
    });
    if (stopping_)
      return;
    Slot &slot = *open;
    const int64_t begin = slot.taken, end = slot.taken = std::min(begin + rowsPerTask_, total);
    lock.unlock();

    std::exception_ptr error;
    maker.forget();
    try {
      for (int64_t i = begin; i < end; ++i) {
        const Record &record = maker.make(slot.loaded.batch, rows_[i]);
        for (size_t input = 0; input < inputs_.size(); ++input)
          inputs_[input].place(rows_[i], record.fields.at(inputs_[input].field()),
                               slot.loaded.parts[input].data());
      }
    } catch (...) {
      error = std::current_exception();
    }

    lock.lock();
    if (error && (!slot.error || begin < slot.errorRow)) {
      slot.error = error;
      slot.errorRow = begin;
    }
    slot.finished += end - begin;
    if (slot.finished == total)
      isReady_.notify_one();
  }
}

} // namespace dtc::data
