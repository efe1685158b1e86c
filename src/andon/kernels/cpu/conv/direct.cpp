// Convolution as an implicit matrix product. A row of `a` is the patch under one pixel of the
// result, addressed through offset tables in a zero-padded copy of a few rows of the source.
#include <vector>

#include "andon/kernels/cpu/conv/bands.h"

namespace andon::cpu {
namespace {

// Which positions of the source each position of the result reads, along one axis. A strided
// transposed pass falls into phases: positions `stride` apart use the same subset of the taps.
class Reach {
 public:
  struct Tap {
    int64_t index;
    int64_t offset;
  };

  Reach(const ConvAxis& axis, int64_t kernel, bool transposed)
      : axis_(axis), kernel_(kernel), transposed_(transposed) {}

  int64_t phase_step() const { return transposed_ ? axis_.stride : 1; }
  /// Positions of the source that one result reads beyond its first.
  int64_t halo() const { return (kernel_ - 1) * axis_.dilation / phase_step(); }
  int64_t first_read(int64_t position) const {
    return transposed_ ? (position + axis_.padding) / axis_.stride - halo()
                       : position * axis_.stride - axis_.padding;
  }
  /// The extent of the source that the first `count` results read.
  int64_t span(int64_t count) const { return first_read(count - 1) - first_read(0) + halo() + 1; }

  /// Offsets count from `first_read`.
  std::vector<Tap> taps(int64_t phase) const {
    std::vector<Tap> taps;
    for (int64_t k = 0; k < kernel_; ++k) {
      const int64_t distance = k * axis_.dilation;
      if (!transposed_) {
        taps.push_back({k, distance});
      } else if (distance % axis_.stride == (phase + axis_.padding) % axis_.stride) {
        taps.push_back({k, halo() - distance / axis_.stride});
      }
    }
    return taps;
  }

 private:
  ConvAxis axis_;
  int64_t kernel_;
  bool transposed_;
};

// Offset tables for the pixels of a band that share their taps.
struct Phase {
  int64_t first_row = 0;
  int64_t pixels_per_row = 0;
  std::vector<int64_t> patches;  // For each pixel, in the staged source.
  std::vector<int64_t> results;  // For each pixel, in the band's result.
  std::vector<int64_t> taps;     // Indices into a kernel.
  std::vector<int64_t> steps;    // For each source channel and tap, within a patch.
};

// The same for every band: one that has fewer rows or images uses the start of each table.
template <class T>
struct Plan {
  using Layout = typename Staging<T>::Layout;

  Plan(const ConvPass<T>& pass, int64_t wanted_pixels)
      : Plan(pass, wanted_pixels, pass.depthwise ? Layout::Pixels : Layout::Planes,
             pass.source.channels) {}

  Plan(const ConvPass<T>& pass, int64_t wanted_pixels, Layout layout, int64_t staged_channels)
      : y(pass.y, pass.filters.height, pass.transposed),
        x(pass.x, pass.filters.width, pass.transposed),
        panels(pass.tiles, pass.out.channels),
        bands(pass.out.batch, pass.out.height, wanted_rows(pass, wanted_pixels), y.phase_step()),
        region{0, x.first_read(0), y.span(bands.rows()), x.span(pass.out.width)},
        staged(layout, pass.tiles.lanes, staged_channels, bands.images(), region),
        band_pixels(bands.images() * bands.rows() * pass.out.width),
        band_products(band_pixels * panels.padded * (pass.fan_in() * pass.filters.taps() + 8)) {
    for (int64_t row = 0; row < std::min(y.phase_step(), bands.rows()); ++row) {
      for (int64_t column = 0; column < std::min(x.phase_step(), pass.out.width); ++column) {
        phases.push_back(make_phase(pass, row, column));
      }
    }
  }

  // Neighbouring bands both stage the halo, which matters most where there is little arithmetic.
  int64_t wanted_rows(const ConvPass<T>& pass, int64_t pixels) const {
    const int64_t for_halo = y.halo() * (pass.depthwise ? 4 : 1);
    return std::max(pixels * x.phase_step() / pass.out.width, std::min(pass.out.height, for_halo));
  }

  Phase make_phase(const ConvPass<T>& pass, int64_t first_row, int64_t first_column) const {
    Phase phase;
    phase.first_row = first_row;
    phase.pixels_per_row = ceil_div(pass.out.width - first_column, x.phase_step());
    for (int64_t image = 0; image < bands.images(); ++image) {
      for (int64_t row = first_row; row < bands.rows(); row += y.phase_step()) {
        const int64_t line =
            image * staged.slot + (y.first_read(row) - y.first_read(0)) * staged.row;
        for (int64_t column = first_column; column < pass.out.width; column += x.phase_step()) {
          phase.patches.push_back(line + (x.first_read(column) - region.left) * staged.pixel);
          phase.results.push_back(((image * bands.rows() + row) * pass.out.width + column) *
                                  panels.padded);
        }
      }
    }
    const std::vector<Reach::Tap> across = x.taps(first_column);
    for (const Reach::Tap& row : y.taps(first_row)) {
      for (const Reach::Tap& column : across) {
        phase.taps.push_back(row.index * pass.filters.width + column.index);
        phase.steps.push_back(row.offset * staged.row + column.offset * staged.pixel);
      }
    }
    const size_t taps = phase.taps.size();
    phase.steps.resize(taps * pass.fan_in());
    for (size_t i = taps; i < phase.steps.size(); ++i) {
      phase.steps[i] = phase.steps[i - taps] + staged.channel;
    }
    return phase;
  }

  int64_t pixels_in(const Phase& phase, const Band& band) const {
    const int64_t rows = std::max<int64_t>(0, band.rows - phase.first_row);
    return band.images * ceil_div(rows, y.phase_step()) * phase.pixels_per_row;
  }

  Lookahead<T> lookahead(const ConvPass<T>& pass, const Band& band) const {
    return {
        pass.tiles, pass.source, {band.image, band.images, y.first_read(band.row), region.height}};
  }

  void stage(Staging<T>& staging, const Images<T>& source, const Band& band) const {
    for (int64_t i = 0; i < band.images; ++i) {
      staging.load(i, source, band.image + i,
                   {y.first_read(band.row), region.left, region.height, region.width});
    }
  }

  Reach y;
  Reach x;
  Panels<T> panels;
  Bands bands;
  Region region;
  typename Staging<T>::Strides staged;
  int64_t band_pixels;
  int64_t band_products;
  std::vector<Phase> phases;
};

// Each panel holds the rows of one phase after another. No tap belongs to two phases.
template <class T>
void pack_filters(const ConvPass<T>& pass, const Plan<T>& plan, T* packed) {
  const Panels<T>& panels = plan.panels;
  const int64_t taps = pass.filters.taps();
  const int64_t panel_size = pass.fan_in() * taps * panels.width;
  parallel_for(0, panels.count, grain_for(4 * panel_size), [&](int64_t first, int64_t last) {
    for (int64_t panel = first; panel < last; ++panel) {
      T* const out = packed + panel * panel_size;
      if (static_cast<int64_t>(plan.phases[0].taps.size()) == taps) {
        load_filters(pass.tiles, out, pass.filters, panels, panel, 0, pass.fan_in());
        continue;
      }
      const Scratch<T> kernel(taps * panels.width);
      for (int64_t channel = 0; channel < pass.fan_in(); ++channel) {
        load_filters(pass.tiles, kernel.data(), pass.filters, panels, panel, channel, 1);
        T* rows = out;
        for (const Phase& phase : plan.phases) {
          T* row = rows + channel * phase.taps.size() * panels.width;
          for (const int64_t tap : phase.taps) {
            row = std::copy_n(kernel.data() + tap * panels.width, panels.width, row);
          }
          rows += phase.steps.size() * panels.width;
        }
      }
    }
  });
}

// With few channels in the result most lanes would idle, and with short sums the transposes would
// cost more than the arithmetic. The sums are the same either way, so the choice is free.
template <class T>
bool prefers_pixels_along_vectors(const ConvPass<T>& pass) {
  const int64_t halo = (pass.filters.width - 1) * pass.x.dilation;
  return pass.tiles.multiply_along_rows != nullptr && pass.y.stride == 1 && pass.x.stride == 1 &&
         pass.out.pixel_stride == 1 && 2 * halo <= pass.out.width &&
         pass.out.height * pass.out.width >= 2 * pass.tiles.panel_width &&
         (pass.depthwise || pass.fan_in() * pass.filters.taps() <= 32 ||
          pass.out.channels <= pass.tiles.lanes);
}

// At stride 1 a tap is a shift of the flattened padded plane. The results that fall in the padding
// between two rows are computed and dropped.
template <class T>
void convolve_with_pixels_along_vectors(const ConvPass<T>& pass) {
  constexpr int64_t kBandPixels = 1024;
  // A depthwise task takes only a few channels, which then stay in the first-level cache.
  const int64_t slice =
      pass.depthwise ? std::min<int64_t>(4, pass.out.channels) : pass.out.channels;
  const int64_t sources = pass.depthwise ? slice : pass.source.channels;
  const Plan<T> plan(pass, kBandPixels, Staging<T>::Layout::Planes, sources);
  const Panels<T>& panels = plan.panels;
  const std::vector<int64_t>& steps = plan.phases[0].steps;
  const auto depth = static_cast<int64_t>(steps.size());
  const Scratch<T> packed(panels.count * depth * panels.width);
  pack_filters(pass, plan, packed.data());

  const int64_t width = pass.out.width;
  const int64_t at_once = pass.depthwise ? 1 : 6;
  const int64_t plane = round_up(plan.bands.rows() * plan.staged.row, pass.tiles.panel_width);
  const int64_t slices = ceil_div(pass.out.channels, slice);
  const int64_t grain = grain_for_products(plan.band_pixels * slice * (depth + 8));
  parallel_for(0, plan.bands.count() * slices, grain, [&](int64_t first, int64_t last) {
    Staging<T> staging(pass.tiles, plan.staged);
    const Scratch<T> result(at_once * plane);
    const auto compute = [&](const T* source, int64_t channel, int64_t count, int64_t rows) {
      Block<T> block;
      block.rows = (rows - 1) * plan.staged.row + width;
      block.columns = count;
      block.a = source;
      block.b_row_stride = panels.width;
      block.c = result.data();
      block.bias = pass.bias != nullptr ? pass.bias + channel : nullptr;
      for (int64_t k = 0; k < depth; k += kChain, block.accumulate = true) {
        block.depth = std::min(kChain, depth - k);
        block.a_steps = &steps[k];
        block.b =
            &packed[(channel / panels.width * depth + k) * panels.width + channel % panels.width];
        pass.tiles.multiply_along_rows(block, plane);
      }
    };
    for (int64_t task = first; task < last; ++task) {
      const Band band = plan.bands[task / slices];
      const int64_t begin = task % slices * slice;
      const int64_t end = std::min(pass.out.channels, begin + slice);
      plan.stage(staging, pass.source.only_channels(begin, pass.depthwise ? end - begin : sources),
                 band);
      const int64_t runs = plan.staged.row == width ? 1 : band.rows;
      for (int64_t i = 0; i < band.images; ++i) {
        for (int64_t channel = begin, count = 0; channel < end; channel += count) {
          count = std::min({at_once, end - channel, panels.width - channel % panels.width});
          const int64_t own_plane = pass.depthwise ? (channel - begin) * plan.staged.channel : 0;
          const Images<T> out =
              pass.out.only_channels(channel, count).only_images(band.image + i, 1);
          for (int64_t j = 0; j < count; ++j) {
            pass.tiles.prefetch(out.at(0, band.row, 0) + j * out.channel_stride, band.rows * width);
          }
          compute(staging.data() + i * plan.staged.slot + own_plane, channel, count, band.rows);
          for (int64_t j = 0; j < count; ++j) {
            pass.tiles.copy(out.at(0, band.row, 0) + j * out.channel_stride, width,
                            {&result[j * plane], plan.staged.row, 1}, runs,
                            band.rows / runs * width);
          }
        }
      }
    }
  });
}

}  // namespace

template <class T>
void convolve_directly(const ConvPass<T>& pass) {
  if (prefers_pixels_along_vectors(pass)) return convolve_with_pixels_along_vectors(pass);
  constexpr int64_t kBandPixels = 200;
  const Plan<T> plan(pass, kBandPixels);
  const Panels<T>& panels = plan.panels;
  const int64_t panel_size = pass.fan_in() * pass.filters.taps() * panels.width;
  const Scratch<T> packed(panels.count * panel_size);
  pack_filters(pass, plan, packed.data());

  const int64_t bands = plan.bands.count();
  const int64_t slice = pass.depthwise ? panels.padded : panels.slice_for(bands);
  const int64_t slices = ceil_div(panels.columns, slice);
  const int64_t grain = grain_for_products(plan.band_products / slices);
  parallel_for(0, slices * bands, grain, [&](int64_t first, int64_t last) {
    Staging<T> staging(pass.tiles, plan.staged);
    const Scratch<T> result(plan.band_pixels * panels.padded);
    for (int64_t task = first; task < last; ++task) {
      const Band band = plan.bands[task % bands];
      const int64_t channel = task / bands * slice;
      const Images<T> out =
          pass.out.only_channels(channel, std::min(slice, panels.columns - channel));
      plan.stage(staging, pass.source, band);
      Lookahead<T>(pass.tiles, out, band).fetch();
      plan.lookahead(pass, plan.bands[(task + 1) % bands]).fetch();
      Block<T> block;
      block.columns = out.channels;
      block.a = staging.data();
      block.b = packed.data() + channel / panels.width * panel_size;
      block.b_row_stride = panels.width;
      block.b_panel_stride = panel_size;
      block.c = result.data();
      block.bias = pass.bias != nullptr ? pass.bias + channel : nullptr;
      for (const Phase& phase : plan.phases) {
        block.rows = plan.pixels_in(phase, band);
        block.depth = static_cast<int64_t>(phase.steps.size());
        block.a_rows = phase.patches.data();
        block.a_steps = phase.steps.data();
        block.c_rows = phase.results.data();
        multiply_chains(pass.tiles, block, pass.depthwise);
        block.b += block.depth * panels.width;
      }
      for (int64_t i = 0; i < band.images; ++i) {
        store_rows(pass.tiles, out, band.image + i, band.row, band.rows,
                   result.data() + i * band.rows * out.width * panels.padded, panels.padded);
      }
    }
  });
}

// The forward product with its two tables exchanged: a row is a tap, and the sum runs over pixels.
template <class T>
void weight_grad_directly(const ConvPass<T>& pass) {
  const Plan<T> plan(pass, kChain);
  const Panels<T>& panels = plan.panels;
  const Phase& phase = plan.phases[0];
  const auto rows = static_cast<int64_t>(phase.steps.size());
  std::vector<int64_t> sum_rows(rows);
  fill_offsets(sum_rows.data(), rows, panels.padded);

  constexpr int64_t kPartialElements = 1 << 20;
  const int64_t bands = plan.bands.count();
  const int64_t chunks = std::clamp<int64_t>(kPartialElements / (rows * panels.columns), 1,
                                             std::min(kMaxChunks, ceil_div(bands, 2)));
  const Scratch<T> partials(chunks * rows * panels.padded);

  const int64_t slice = pass.depthwise ? panels.padded : panels.slice_for(chunks);
  const int64_t slices = ceil_div(panels.columns, slice);
  const int64_t grain = grain_for_products(plan.band_products / slices * (bands / chunks));
  parallel_for(0, slices * chunks, grain, [&](int64_t first, int64_t last) {
    Staging<T> staging(pass.tiles, plan.staged);
    const int64_t panel_size = plan.band_pixels * panels.width;
    const Scratch<T> grads(ceil_div(slice, panels.width) * panel_size);
    for (int64_t task = first; task < last; ++task) {
      const int64_t chunk = task % chunks;
      const int64_t channel = task / chunks * slice;
      Block<T> block;
      block.rows = rows;
      block.columns = std::min(slice, panels.columns - channel);
      block.a = staging.data();
      block.a_rows = phase.steps.data();
      block.a_steps = phase.patches.data();
      block.b = grads.data();
      block.b_row_stride = panels.width;
      block.b_panel_stride = panel_size;
      block.c = partials.data() + chunk * rows * panels.padded + channel;
      block.c_rows = sum_rows.data();
      for (int64_t index = bands * chunk / chunks; index < bands * (chunk + 1) / chunks; ++index) {
        const Band band = plan.bands[index];
        const int64_t pixels = band.rows * pass.out.width;
        plan.stage(staging, pass.source, band);
        for (int64_t i = 0; i < band.images; ++i) {
          for (int64_t j = 0; j < block.columns; j += panels.width) {
            pass.tiles.pack(grads.data() + j * plan.band_pixels + i * pixels * panels.width,
                            panels.width,
                            pass.out.pixels(band.image + i, band.row, 0).from(0, channel + j),
                            pixels, std::min(panels.width, block.columns - j));
          }
        }
        const Band next = plan.bands[(index + 1) % bands];
        Lookahead<T>(pass.tiles, pass.out.only_channels(channel, block.columns), next).fetch();
        plan.lookahead(pass, next).fetch();
        block.depth = band.images * pixels;
        multiply_chains(pass.tiles, block, pass.depthwise);
        block.accumulate = true;
      }
    }
  });
  store_weight_grad(pass, partials.data(), chunks, panels.padded);
}

template void convolve_directly(const ConvPass<float>&);
template void convolve_directly(const ConvPass<double>&);
template void convolve_directly(const ConvPass<uint64_t>&);
template void weight_grad_directly(const ConvPass<float>&);
template void weight_grad_directly(const ConvPass<double>&);
template void weight_grad_directly(const ConvPass<uint64_t>&);

}  // namespace andon::cpu
