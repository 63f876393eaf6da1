// Pages whose bands lie at several homes.
#pragma once

#include <deque>

#include "compute/cuda/page_mirror.h"

namespace khipu::cuda {

// The network must outlive it.
class MirroredPages final : public PageKeeper {
 public:
  explicit MirroredPages(const Network& network) : cpu_bands_(bands_of(network, kCpuHome)) {
    for (int home = 1; home <= std::ssize(network.gpus); ++home) mirrors_.emplace_back(network, home);
  }

  PageMirror& mirror(size_t gpu) { return mirrors_[gpu]; }

  void start(int table, std::span<std::byte> page) override {
    for (const Band& band : cpu_bands_.at(table))
      PageKeeper::start(table, page.subspan(band.first, band.end - band.first));
    for (PageMirror& mirror : mirrors_) mirror.start(table, page.data());
  }

  void copy(int table, const std::byte* from, std::span<std::byte> to) override {
    copy_cpu_bands(table, from, to.data());
    for (PageMirror& mirror : mirrors_) mirror.copy(table, from, to.data());
  }

  std::span<std::byte> contents(int table, std::span<std::byte> page, std::vector<std::byte>& buffer) override {
    buffer.assign(page.size(), std::byte{0});
    copy_cpu_bands(table, page.data(), buffer.data());
    for (PageMirror& mirror : mirrors_) mirror.read(table, page.data(), buffer.data());
    return buffer;
  }

  void end_step() override {
    for (PageMirror& mirror : mirrors_) mirror.end_step();
  }

  bool is_away(int table, const std::byte* page) override {
    return std::ranges::count_if(mirrors_, [&](PageMirror& mirror) { return mirror.is_away(table, page); }) > 0;
  }

  void fetch(int table, std::byte* page) override {
    for (PageMirror& mirror : mirrors_) mirror.fetch(table, page);
  }

  void forget(const std::byte* page) override {
    for (PageMirror& mirror : mirrors_) mirror.forget(page);
  }

 private:
  void copy_cpu_bands(int table, const std::byte* from, std::byte* to) const {
    for (const Band& band : cpu_bands_.at(table))
      std::memcpy(to + band.first, from + band.first, band.end - band.first);
  }

  Bands cpu_bands_;
  std::deque<PageMirror> mirrors_;
};

}  // namespace khipu::cuda
