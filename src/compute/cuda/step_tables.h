// All that varies from step to step, as tables that the host fills and kernels read. They lie at fixed addresses, so
// one graph serves every step of about the same size.
#pragma once

#include <functional>

#include "compute/cuda/home.h"
#include "compute/cuda/tasks/tracks.h"

namespace khipu::cuda {

class StepTables {
 public:
  StepTables(Home& home, StepLimits limits) : home_(home), limits_(limits) {}

  // Ops that give the same key share the table. An empty key is shared with none.
  template <class Item, class Fill>
  const Item* add(const std::string& key, size_t capacity, Fill fill) {
    const auto untyped = [fill](std::byte* items) { fill(reinterpret_cast<Item*>(items)); };
    return reinterpret_cast<const Item*>(add_bytes(key, capacity * sizeof(Item), untyped));
  }
  // fill(token, its `count` items) for each of the rows.
  template <class Item, class Fill>
  const Item* add_for_tokens(const std::string& key, Rows rows, size_t count, Fill fill) {
    return add<Item>(key.empty() ? key : key + name_of(rows), limits_.most(rows) * count, [=, this](Item* items) {
      for (int row = 0; row < row_count(rows); ++row) fill(token_of(rows, row), items + row * count);
    });
  }
  static std::string name_of(Rows rows) { return rows == Rows::kAll ? " of all" : " of outputs"; }

  // Tables that many ops use.
  const int* count(Rows rows);
  const TokenPlace* places(Rows rows, int table);

  // Brings the step's pages to the GPU, and fills and sends all tables.
  void send(const Step& step);

  // For filling. The addresses are the GPU's, and last for the step.
  const Step& step() const { return *step_; }
  int row_count(Rows rows) const {
    return static_cast<int>(rows == Rows::kAll ? step_->tokens.size() : step_->outputs.size());
  }
  const StepToken& token_of(Rows rows, int row) const {
    return step_->tokens[rows == Rows::kAll ? row : step_->outputs[row]];
  }
  Pages pages(int sequence, int table) const {
    return pages_ + (step_->pages_of(sequence, table) - step_->pages.data());
  }
  std::byte* state(int sequence) const { return wanted_[step_->pages.size() + sequence].part; }
  const int* positions(int sequence);
  template <class Item>
  const Item* append(std::span<const Item> items) {
    return reinterpret_cast<const Item*>(append_bytes(std::as_bytes(items)));
  }

 private:
  // Memory on the GPU, and what the host has for it.
  struct Sheet {
    std::byte* address = nullptr;
    size_t capacity = 0;
    std::vector<std::byte> contents;
  };
  struct Table {
    size_t sheet, offset;
    std::function<void(std::byte*)> fill;
  };

  const std::byte* add_bytes(const std::string& key, size_t bytes, std::function<void(std::byte*)> fill);
  const std::byte* append_bytes(std::span<const std::byte> bytes);
  void bring_pages();
  void fill_all();

  Home& home_;
  StepLimits limits_;
  std::vector<Sheet> sheets_;
  std::vector<Table> tables_;
  std::map<std::string, const std::byte*> by_key_;
  // What grows with the context: page tables, positions and given embeddings.
  Sheet appended_;
  std::shared_ptr<std::byte> appended_memory_;

  const Step* step_ = nullptr;
  std::vector<PageMirror::Wanted> wanted_;  // the step's pages, and then its states
  Pages pages_ = nullptr;
  std::vector<const int*> positions_;
};

}  // namespace khipu::cuda
