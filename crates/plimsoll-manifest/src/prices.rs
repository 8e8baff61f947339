//! A price file: what an hour of each instance type costs, as CSV.

use std::path::Path;

use foldhash::HashMap;
use plimsoll_model::{ListedPrice, ON_DEMAND, Quantity, SPOT, Str};

use crate::csv::{Cell, CsvReader};
use crate::decode::{brief, closest};
use crate::diagnostic::{Diagnostic, Finding, Lines};
use crate::limits::MAX_PRICES;
use crate::source::Source;

const HEADER_HELP: &str = "start the file with instance_type,hourly; it may also have region, capacity_type, cpu, \
    memory, gpus and pods";
/// No type has more memory for each CPU, so a larger number is in another unit than GiB.
const MAX_GIB_PER_CPU: i64 = 128;
const MAX_COUNT: f64 = 1e6;

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Column {
    InstanceType,
    Hourly,
    Region,
    CapacityType,
    Cpu,
    Memory,
    Gpus,
    Pods,
}

/// The headings, with only their letters.
const HEADINGS: [(&str, Column); 12] = [
    ("instancetype", Column::InstanceType),
    ("hourly", Column::Hourly),
    ("region", Column::Region),
    ("capacitytype", Column::CapacityType),
    ("cpu", Column::Cpu),
    ("cpus", Column::Cpu),
    ("vcpu", Column::Cpu),
    ("vcpus", Column::Cpu),
    ("memory", Column::Memory),
    ("gpus", Column::Gpus),
    ("gpu", Column::Gpus),
    ("pods", Column::Pods),
];

/// Reads a price file, and stops at its first fault.
pub fn read_prices(path: &Path) -> Result<Vec<ListedPrice>, Box<Diagnostic>> {
    let source = Source::given(path);
    parse_prices(&source.name, &source.text()?)
}

/// Reads the `text` of the price file called `file`.
pub fn parse_prices(file: &str, text: &str) -> Result<Vec<ListedPrice>, Box<Diagnostic>> {
    read(text).map_err(|finding| Box::new(Lines::new(&file.into(), text).locate(*finding)))
}

fn letters_of(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase()).collect()
}

fn column_of(heading: &str) -> Option<Column> {
    let letters = letters_of(heading);
    HEADINGS.iter().find(|(known, _)| *known == letters).map(|(_, column)| *column)
}

fn read(text: &str) -> Result<Vec<ListedPrice>, Box<Finding>> {
    let at_start = |problem: &str| Box::new(Diagnostic::error(problem).help(HEADER_HELP).spanning(0, 1));
    let is_type = |cell: &str| column_of(cell) == Some(Column::InstanceType);
    let is_price = |cell: &str| column_of(cell) == Some(Column::Hourly);
    let mut reader = CsvReader::at_header(text, [is_type, is_price])
        .ok_or_else(|| at_start("the price file has no header with instance_type and hourly"))?;
    if let Some(line) = reader.find_earlier_row_like_data() {
        let error = Diagnostic::error("this row of prices is above the header").help("move the header to the top");
        return Err(Box::new(error.spanning(line.start, line.len())));
    }
    let header = reader.next_row()?.unwrap_or_default();
    let columns = columns_of(&header)?;

    let mut prices = Vec::new();
    let mut places = HashMap::default();
    while let Some(cells) = reader.next_row()? {
        let row = Row { cells: &cells, columns: &columns, reader: &reader };
        let is_header_again = cells.iter().map(|cell| cell.text).eq(header.iter().map(|cell| cell.text));
        if is_header_again || cells[0].text.starts_with('#') {
            continue;
        }
        if let Some(extra) = cells.get(header.len()) {
            let help = "give it a heading, or put quotes around a number that has a comma";
            return Err(extra.fault("this cell is beyond the last column", help));
        }
        let price = row.price()?;
        let key = (price.instance_type.clone(), price.region.clone(), price.capacity_type.clone());
        let place = *places.entry(key).or_insert(prices.len());
        if place == MAX_PRICES {
            return Err(cells[0].fault(format!("more rows than the limit of {MAX_PRICES}"), "keep only your regions"));
        } else if place == prices.len() {
            prices.push(price);
        } else if prices[place] != price {
            let problem = format!("an earlier row says something else of {}", brief(&price.instance_type));
            return Err(cells[0].fault(problem, "remove one, or tell them apart by region or capacity_type"));
        }
    }
    if prices.is_empty() { Err(at_start("the price file has no rows")) } else { Ok(prices) }
}

/// Finds the place of each column. Others are passed over, unless they look like a slip for one of these.
fn columns_of(header: &[Cell<'_>]) -> Result<HashMap<Column, usize>, Box<Finding>> {
    let mut columns = HashMap::default();
    for (place, heading) in header.iter().enumerate() {
        let letters = letters_of(heading.text);
        let column = if letters == "memorygib" { Some(Column::Memory) } else { column_of(heading.text) };
        if let Some(column) = column {
            if columns.insert(column, place).is_some() {
                return Err(heading.fault("this column is here twice", "remove one of them"));
            }
        } else if closest(&letters, ["region", "capacitytype", "memory"]).is_some() {
            return Err(heading.fault(format!("`{}` is not a known column", brief(heading.text)), HEADER_HELP));
        }
    }
    Ok(columns)
}

/// One row under the header.
struct Row<'a> {
    cells: &'a [Cell<'a>],
    columns: &'a HashMap<Column, usize>,
    reader: &'a CsvReader<'a>,
}

impl Row<'_> {
    fn cell(&self, column: Column) -> Option<&Cell<'_>> {
        self.cells.get(*self.columns.get(&column)?).filter(|cell| !cell.is_missing())
    }

    fn price(&self) -> Result<ListedPrice, Box<Finding>> {
        let lacks =
            |what: &str| self.cells[0].fault(format!("this row has no {what}"), "fill it in, or remove the row");
        let instance_type = self.cell(Column::InstanceType).ok_or_else(|| lacks("instance type"))?;
        if instance_type.text.contains(char::is_whitespace) {
            return Err(instance_type.fault("this is not an instance type", "write it as a node's label has it"));
        }
        let hourly = self.cell(Column::Hourly).ok_or_else(|| lacks("price"))?;
        let size = match (self.count(Column::Cpu)?, self.cell(Column::Memory)) {
            (Some(cpus @ 1..), Some(memory)) => Some((cpus, self.memory_mib(memory, cpus)?)),
            (None, None) => None,
            (_, Some(_)) => return Err(lacks("cpu to go with its memory")),
            (Some(_), None) => return Err(lacks("memory to go with its cpu")),
        };
        Ok(ListedPrice {
            instance_type: instance_type.text.into(),
            region: self.cell(Column::Region).map(|cell| cell.text.to_lowercase().into()),
            capacity_type: self.cell(Column::CapacityType).map(capacity_type).transpose()?,
            hourly: self.reader.number(&hourly.as_amount())?,
            size,
            gpus: self.count(Column::Gpus)?,
            max_pods: self.count(Column::Pods)?,
        })
    }

    fn count(&self, column: Column) -> Result<Option<i64>, Box<Finding>> {
        let Some(cell) = self.cell(column) else { return Ok(None) };
        match self.reader.number(cell)? {
            number if number.fract() == 0.0 && number <= MAX_COUNT => Ok(Some(number as i64)),
            _ => Err(cell.fault("this is not a whole number up to a million", "write how many the type has")),
        }
    }

    /// A bare number is in GiB, and so is one in the clouds' GB.
    fn memory_mib(&self, cell: &Cell<'_>, cpus: i64) -> Result<i64, Box<Finding>> {
        let help = "write it in GiB, or with a unit, as in 16Gi";
        let number = cell.text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic() || letter.is_whitespace());
        let mib_per_unit = match cell.text[number.len()..].trim().to_ascii_lowercase().trim_end_matches(['i', 'b']) {
            "" | "g" => 1024.0,
            "m" => 1.0,
            "t" => 1024.0 * 1024.0,
            _ => return Err(cell.fault(format!("`{}` is not an amount of memory", brief(cell.text)), help)),
        };
        let mib = (self.reader.number(&cell.narrowed_to(number))? * mib_per_unit) as i64;
        if mib == 0 || mib > (cpus * MAX_GIB_PER_CPU) << 10 {
            let amount = Quantity::from_bytes(mib.min(1 << 40) << 20);
            return Err(cell.fault(format!("no type with {cpus} CPUs has {amount} of memory"), help));
        }
        Ok(mib)
    }
}

fn capacity_type(cell: &Cell<'_>) -> Result<Str, Box<Finding>> {
    match letters_of(cell.text).as_str() {
        "ondemand" | "regular" => Ok(ON_DEMAND.into()),
        "spot" | "preemptible" => Ok(SPOT.into()),
        "reserved" => Ok("reserved".into()),
        _ => {
            Err(cell
                .fault(format!("`{}` is not a capacity type", brief(cell.text)), "write on-demand, spot or reserved"))
        }
    }
}
