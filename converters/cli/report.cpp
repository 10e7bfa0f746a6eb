#include "cli/job.hpp"
#include "writers/console.hpp"
#include "writers/json_text.hpp"
#include "writers/report/forms.hpp"

namespace warptape::cli {

void report(Request request, const std::filesystem::path& html, Form form) {
  expect_page_name(html);
  request.options.detail = readers::Detail::without_args;
  request.options.output = html;
  Job job(request, "Counting");
  if (job.count_sources(model::SourceKind::own_trace) != 0)
    throw model::UsageError(
        "a converted trace does not tell roles, SMs or communication apart; give the inputs that it was made of");
  const analysis::Report report = analysis::compute_report(job.timeline());
  job.finish(report.problems);
  if (report.kernels.empty() && report.ranks.empty() && report.collectives.matched == 0 &&
      report.collectives.sizes.empty())
    writers::say("warning: no instrumented kernel, GPU activity or timed collective was found; " +
                 std::string(job.count_sources(model::SourceKind::gpu_core) != 0
                                 ? "`warptape scopes` shows a GPU core dump"
                                 : "check the filters, or see the other spans with `warptape stats`"));
  if (!html.empty()) write_page(html, writers::report_html(report));
  writers::print(form == Form::json ? writers::dump(writers::report_json(report), 1) + '\n'
                                    : writers::report_text(report));
}

}  // namespace warptape::cli
