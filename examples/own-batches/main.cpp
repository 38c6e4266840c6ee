// Teaches a small network whether a point lies inside a circle, on points that it makes up as it
// goes.
//
//     own-batches recipe.toml RUN [KEY=VALUE...]
#include <cstdio>
#include <dtc/dtc.h>
#include <random>

namespace {

struct Points {
  Points(std::int64_t count, std::mt19937 &random) {
    std::uniform_real_distribution<float> coordinate(-1, 1);
    for (std::int64_t i = 0; i < count; ++i) {
      const float x = coordinates.emplace_back(coordinate(random));
      const float y = coordinates.emplace_back(coordinate(random));
      labels.push_back(x * x + y * y < 0.6F ? 1 : 0);
    }
  }

  dtc::Batch batch() const { return dtc::Batch().set("point", coordinates).set("label", labels); }

  std::vector<float> coordinates;
  std::vector<std::int64_t> labels;
};

void train(const std::string &recipe, const std::string &run,
           const std::vector<std::string> &overrides) {
  const std::string plan = run + ".plan";
  dtc::compile(recipe, plan, overrides);
  dtc::Session session(plan, dtc::Options().out(run));

  // Every rank makes the same points, and the session takes this rank's share of them.
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  const Points test(1000, random);
  while (session.stepsDone() < session.totalSteps()) {
    const Points points(session.batchSize(), random);
    const dtc::MetricValues metrics = session.step(points.batch());
    if (session.rank() == 0 && session.stepsDone() % 100 == 0)
      std::printf("step %ld: loss %.4f\n", session.stepsDone(), metrics.at("loss"));
  }

  const double accuracy = session.evaluate(test.batch()).at("accuracy");
  const std::string checkpoint = session.save();
  if (session.rank() == 0)
    std::printf("accuracy %.3f; saved %s\n", accuracy, checkpoint.c_str());
}

} // namespace

int main(int argc, char **argv) {
  if (argc < 3) {
    std::fprintf(stderr, "usage: own-batches RECIPE RUN [KEY=VALUE...]\n");
    return 2;
  }
  try {
    train(argv[1], argv[2], {argv + 3, argv + argc});
    return 0;
  } catch (const dtc::Error &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return error.isBadInput() ? 2 : 1;
  }
}
