//! The reader of price files.

use plimsoll_manifest::parse_prices;

const CLEAN: &str = "instance_type,hourly,capacity_type,cpu,memory\nm6i.large,0.096,on-demand,2,8\nbig,1200.5,spot,,\n";

#[test]
fn a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one() {
    let clean = parse_prices("clean", CLEAN).unwrap();
    assert_eq!((clean.len(), clean[0].size, clean[1].hourly), (2, Some((2, 8192)), 1200.5));
    for text in [
        "Our prices\r\n\r\nInstance Type,Hourly,Capacity Type,vCPUs,Memory,Notes\r\n\
            m6i.large,$0.096,On-Demand,2,8 GiB,usual\r\nbig,1200.50,Spot,,,\r\n,,,,,\r\n",
        "instance_type;hourly;capacity_type;cpu;memory\nm6i.large;0,096;on-demand;2;8Gi\nbig;1200,5;spot;;\n",
        "hourly\tinstance_type\tcapacity_type\tcpu\tmemory\n0.096\t\"m6i.large\"\ton-demand\t2\t8192Mi\n1200.5\tbig\tspot",
    ] {
        assert_eq!(parse_prices("saved", text).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_negative_zero_is_zero() {
    let prices = parse_prices("prices.csv", "instance_type,hourly\nfree,-0.00\n").unwrap();
    assert_eq!(prices[0].hourly.to_string(), "0");
}

#[test]
fn a_bad_row_is_an_error_with_its_line() {
    for row in ["a,cheap", "a,-1", "a,", ",1", "a,1,leased", "a,1,spot,2,", "a,1,spot,2,8192", "big,1,spot", "a,1,,,,7"]
    {
        let error = parse_prices("prices.csv", &format!("{CLEAN}{row}\n")).unwrap_err();
        assert_eq!(error.origin.as_ref().map(|origin| origin.line), Some(4), "{row}: {error:?}");
    }
}

#[test]
fn a_damaged_file_gives_an_error_or_prices_that_can_be_added_up() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = [",", ";", "\"", "\n", "\r", "-", "e999", "é", "$", ".", "9", " ", "NaN", "inf", "Ti"];
    let mut n_read = 0;
    for _ in 0..3000 {
        let mut text = String::new();
        for letter in CLEAN.chars() {
            match rng.u8(..50) {
                0 => text += pieces[rng.usize(..pieces.len())],
                _ => text.push(letter),
            }
        }
        if let Ok(prices) = parse_prices("damaged", &text) {
            n_read += 1;
            assert!(prices.iter().all(|price| price.hourly.is_finite() && price.hourly >= 0.0), "{text}");
        }
    }
    assert!(n_read > 300, "{n_read}");
}
