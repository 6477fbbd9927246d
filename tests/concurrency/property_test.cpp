#include <random>

#include "helpers.hpp"
#include "random_tree.hpp"

using test::RandomTree;
using Disturbance = RandomTree::Disturbance;

BOOST_AUTO_TEST_CASE(random_trees_disturbed_at_every_step_destroy_each_local_once_and_in_order) {
  int runs = 0;
  for (unsigned seed = 1; seed <= 45; ++seed) {
    const auto run = [&](Disturbance disturbance, int step) {
      RandomTree tree(std::minstd_rand{seed * 7919UL});
      tree.run(static_cast<rondo::Profile>(seed % 3), disturbance, step);
      BOOST_REQUIRE_MESSAGE(tree.violation.empty(), tree.violation << ": seed " << seed << ", disturbance "
                                                                   << static_cast<int>(disturbance) << ", step "
                                                                   << step);
      ++runs;
      return tree.steps;
    };
    run(Disturbance::drop, 0);
    for (int step = run(Disturbance::none, 0); step > 0; --step) {
      for (const auto disturbance : {Disturbance::abort, Disturbance::teardown, Disturbance::shutdown})
        run(disturbance, step);
    }
  }
  BOOST_TEST_MESSAGE(runs << " runs");
  BOOST_TEST(runs > 2000);
}
