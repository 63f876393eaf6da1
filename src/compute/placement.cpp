#include "compute/placement.h"

#include <map>
#include <set>
#include <utility>

#include "compute/cuda/support.h"
#include "compute/op_needs.h"

namespace khipu {
namespace {

class Placer {
 public:
  explicit Placer(const Placement& placement) : placement_(placement) {}

  void place_nodes(Plan& plan) {
    std::vector<OpNeeds> needs;
    for (const Node& node : plan.nodes) needs.push_back(needs_of(node.op));
    std::vector<int> layers(needs.size());
    const int output = static_cast<int>(placement_.layer_homes.size()) - 1;
    int layer = output;
    for (size_t index = needs.size(); index-- > 0;) {
      if (!needs[index].multiplied.empty())
        layer = std::min(placement_.layer_of(needs[index].multiplied[0]).value_or(layer), output);
      layers[index] = layer;
    }
    for (size_t index = 0; index < needs.size(); ++index) {
      Node& node = plan.nodes[index];
      if (!needs[index].multiplied.empty()) layer = layers[index];
      node.home = op_if<SelectOutputs>(node.op) != nullptr ? plan.nodes[node.inputs[0].node].home
                                                           : home_of(plan, node, needs[index], layer);
    }
  }

  void place_tracks(Plan& plan) const {
    for (const auto& [track, home] : track_homes_) {
      if (track < std::ssize(plan.tracks)) plan.tracks[track].home = home;
    }
  }

 private:
  int home_of(const Plan& plan, const Node& node, const OpNeeds& needs, int layer) {
    int home = cuda::can_run(plan, node) ? wanted_home(node, needs, layer) : kCpuHome;
    // Memory stays where it is first used, and whatever uses it later goes there.
    if (needs.state) home = state_homes_.try_emplace({needs.state->first, needs.state->floats}, home).first->second;
    if (!needs.tracks.empty()) home = track_homes_.try_emplace(first_linked(plan, needs.tracks[0]), home).first->second;
    for (const int track : needs.tracks) track_homes_[track] = home;
    return home;
  }

  // Tracks that one op reads together must lie together.
  static int first_linked(const Plan& plan, int track) {
    if (!plan.tracks[track].gathered) return track;
    std::set<int> linked = {track};
    for (size_t known = 0; std::exchange(known, linked.size()) < linked.size();) {
      for (const Node& node : plan.nodes) {
        if (op_if<Attend>(node.op) == nullptr) continue;
        const std::vector<int> tracks = needs_of(node.op).tracks;
        if (linked.contains(tracks.front()) || linked.contains(tracks.back()))
          linked.insert(tracks.begin(), tracks.end());
      }
    }
    return *linked.begin();
  }

  int wanted_home(const Node& node, const OpNeeds& needs, int layer) const {
    if (needs.looked_up) return placement_.forced_home(*needs.looked_up).value_or(kCpuHome);
    for (const Matrix& matrix : needs.multiplied) {
      if (const std::optional<int> forced = placement_.forced_home(matrix)) return *forced;
    }
    if (op_if<Experts>(node.op) != nullptr && layer < placement_.cpu_expert_layers) return kCpuHome;
    if (placement_.memory_on_cpu && (needs.state || !needs.tracks.empty())) return kCpuHome;
    return placement_.layer_homes[layer];
  }

  const Placement& placement_;
  std::map<int, int> track_homes_;
  std::map<std::pair<size_t, size_t>, int> state_homes_;
};

}  // namespace

Network place(Network network, const Placement& placement) {
  Placer placer(placement);
  for_plans(network, [&](Plan& plan) { placer.place_nodes(plan); });
  for_plans(network, [&](Plan& plan) { placer.place_tracks(plan); });
  return network;
}

}  // namespace khipu
