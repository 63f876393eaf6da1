#include "compute/cuda/program.h"
#include "compute/token_reads.h"

namespace khipu::cuda {
namespace {

LookupWork lookup(Program& program, const Site& site, const Matrix& table, const int* rows) {
  return {.table = program.weights().in_rows(table),
          .type = table.type,
          .codebook = program.weights().codebook(table.type),
          .row_bytes = table.row_bytes(),
          .columns = table.columns,
          .rows = rows,
          .count = site.width / table.columns,
          .result = site.result};
}

void add_given(Program& program, const Site& site) {
  StepTables& tables = program.tables();
  const auto fill = [&](const StepToken& token, const float** embedding) {
    *embedding = token.embedding == nullptr ? nullptr : tables.append(std::span(token.embedding, site.width));
  };
  program.add_row_work(site, GivenWork{tables.add_for_tokens<const float*>("embeddings", site.node->rows, 1, fill),
                                       site.width, site.result});
}

void add_transfer(Program& program, const Site& site, FloatRows from, FloatRows to, int width) {
  program.add_job(site, [task = TransferTask{from, to, width, program.tables().count(site.node->rows)}](
                            Launches& launches, StepSize size) {
    launches.add(TransferTask::kName, {size.rows, divide_up(task.width, TransferTask::kPieceColumns)}, 0, task);
  });
}

}  // namespace

void compile(Program& program, const Lookup& op, const Site& site) {
  const auto fill = [&op](const StepToken& token, int* row) { *row = row_looked_up(op, token); };
  LookupWork work = lookup(program, site, op.table, program.tables().add_for_tokens<int>("", site.node->rows, 1, fill));
  work.factor = op.factor;
  program.add_row_work(site, work);
  if (op.key == Lookup::Key::kInput) add_given(program, site);
}

void compile(Program& program, const NgramLookup& op, const Site& site) {
  StepTables& tables = program.tables();
  const int* rows =
      tables.add_for_tokens<int>("", site.node->rows, op.heads.size(), [&](const StepToken& token, int* own) {
        token.embedding == nullptr ? rows_looked_up(op, tables.step(), token, own)
                                   : void(std::fill_n(own, op.heads.size(), -1));
      });
  program.add_row_work(site, lookup(program, site, op.table, rows));
}

void compile(Program& program, const Given& /*op*/, const Site& site) { add_given(program, site); }

void compile(Program& program, const SelectOutputs& /*op*/, const Site& site) {
  StepTables& tables = program.tables();
  const int* outputs = tables.add<int>("outputs", program.most_rows(site),
                                       [&](int* all) { std::ranges::copy(tables.step().outputs, all); });
  program.add_row_work(site,
                       CopyWork{.from = site.inputs[0], .to = site.result, .count = site.width, .from_rows = outputs});
}

void compile(Program& program, const Send& op, const Site& site) {
  add_transfer(program, site, site.inputs[0], op.rows, site.input_width(0));
}

void compile(Program& program, const Receive& op, const Site& site) {
  add_transfer(program, site, op.rows, site.result, site.width);
}

}  // namespace khipu::cuda
