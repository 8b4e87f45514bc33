"""One small shop's feeds. `{0}` stands for its image host."""

MERCHANT_TSV = """\
id\ttitle\timage link\tadditional image link\tprice\tavailability\titem group id\tsize
01\tCoat & belt\t{0}/a.jpg\t{0}/w_9,h_9/b.jpg,{0}/c.jpg\t1299.00 USD\tin stock\tcoat\t38
02\tCoat & belt\t{0}/a.jpg\t\t1299.00 USD\tout_of_stock\tcoat\t40
03\tHat\t{0}/d.jpg\t\t9.50 USD\tIn Stock\t\t
"""

_ITEMS = """
<{item}>{extra}<g:id>01</g:id><title><![CDATA[Coat & belt]]></title>
  <g:image_link> {0}/a.jpg </g:image_link>
  <g:additional_image_link>{0}/w_9,h_9/b.jpg</g:additional_image_link>
  <g:additional_image_link>{0}/c.jpg</g:additional_image_link>
  <g:price>1299.00 USD</g:price><g:availability>in stock</g:availability>
  <g:shipping><g:country>US</g:country><g:price>4.95 USD</g:price></g:shipping>
  <g:item_group_id>coat</g:item_group_id><g:size>38</g:size>
</{item}>
<{item}><g:id>02</g:id><g:title>Coat &amp; belt</g:title><g:image_link>{0}/a.jpg</g:image_link>
  <g:price>1299.00 USD</g:price><g:availability>out_of_stock</g:availability>
  <g:item_group_id>coat</g:item_group_id><g:size>40</g:size>
</{item}>
<{item}><g:id>03</g:id><title>Hat</title><g:image_link>{0}/d.jpg</g:image_link>
  <g:price>9.50 USD</g:price><g:availability>in_stock</g:availability><g:size/>
</{item}>
"""
_NAMESPACE = 'xmlns:g="http://base.google.com/ns/1.0"'
MERCHANT_RSS = (
    f'<?xml version="1.0"?><rss version="2.0" {_NAMESPACE}><channel><title>Shop</title>'
    f"{_ITEMS.format('{0}', item='item', extra='')}</channel></rss>"
)
MERCHANT_ATOM = (
    f'<feed xmlns="http://www.w3.org/2005/Atom" {_NAMESPACE}><id>tag:shop</id>'
    f"{_ITEMS.format('{0}', item='entry', extra='<id>tag:entry</id>')}</feed>"
)
MERCHANT = {"feed.txt": MERCHANT_TSV, "rss.xml": MERCHANT_RSS, "atom.xml": MERCHANT_ATOM}

SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Tags,Option1 Name,Option1 Value,Option2 Name,Option2 Value,"
    "Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Price,Image Src,"
    "Image Position,Variant Image,Cost per item,Status\n",
    "URL handle,Title,Description,Tags,Option1 name,Option1 value,Option2 name,Option2 value,"
    "SKU,Inventory tracker,Inventory quantity,Price,Product image URL,"
    "Image position,Variant image URL,Cost per item,Status\n",
]
SHOPIFY_ROWS = """\
coat,Coat,"<p class=""x"">Warm,
and dry</p>","wool, new",Color,Red,Size,38,'0042,shopify,3,80.00,{0}/a.jpg,1,{0}/a.jpg,31,active
coat,,,,,Blue,,40,,shopify,0,85.00,{0}/b.jpg,2,{0}/b.jpg,31,
hat,Hat,,,Title,Default Title,,,,,0,9.50,{0}/e.jpg,1,,4,active
coat,,,,,,,,,,,,{0}/d.jpg,4,,,
coat,,,,,,,,,,,,{0}/c.jpg,3,,,
secret,Next season,,,Title,Default Title,,,,,0,9.50,{0}/f.jpg,1,,4,draft
"""

WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,"Is featured?","Visibility in catalog",Description,\
"Date sale price starts","Date sale price ends","In stock?",Stock,"Sale price","Regular price",\
Categories,Tags,Images,Parent,"Cost of goods","Attribute 1 name","Attribute 1 value(s)",\
"Attribute 1 visible","Attribute 2 name","Attribute 2 value(s)","Attribute 2 visible","Meta: season"
32,"variation, virtual",K-R,"Knit - Red",1,0,visible,,"2020-01-01 0:00:00","2999-01-01 23:59:59",\
backorder,parent,"39,50",49,,,{0}/a.jpg,knit,20,Colour,Red,,Size,,,
31,variable,knit,Knit,1,1,visible,Warm,,,1,7,,,"Men > Tops\\, knitted, New",wool,\
"{0}/b.jpg, {0}/c.jpg",,,Colour,"Red, Grey, Pink",1,Size,"38, 40",1,winter
33,variation,K-G,"Knit - Grey",1,0,visible,,,"2020-01-01 23:59:59",0,0,30,49,,,,id:31,20,\
Colour,Grey,,Size,40,,
34,variation,K-P,"Knit - Pink",0,0,visible,,,,1,,,49,,,,knit,20,Colour,Pink,,,,,
40,simple,S-1,"'-50% Scarf",1,0,catalog,,,,1,,25,19,Accessories,,{0}/d.jpg,,5,\
Colour,Blue,1,Made by,Mill 7,0,
50,variable,,Secret,1,0,hidden,,,,1,,,,,,{0}/e.jpg,,,,,,,,,
51,variation,X-1,Secret,1,0,visible,,,,1,,,9,,,,id:50,,,,,,,,
60,simple,D-1,Draft,-1,0,visible,,,,1,,,9,,,{0}/e.jpg,,,,,,,,,
61,simple,D-2,Pending,2,0,visible,,,,1,,,9,,,{0}/e.jpg,,,,,,,,,
"""

MAGENTO = """\
sku,store_view_code,attribute_set_code,product_type,categories,name,product_online,visibility,\
price,special_price,special_price_from_date,special_price_to_date,url_key,base_image,swatch_image,\
created_at,additional_attributes,qty,is_in_stock,additional_images,hide_from_product_page,\
configurable_variations
K-R,,Top,simple,,Knit Red,1,Not Visible Individually,49.000000,39.500000,3/1/20,,knit-red,/a.jpg,\
/s.jpg,"1/25/20, 9:00 AM","color=Red,cost=20.000000,has_options=0",3.0000,1,\
"/a.jpg,/s.jpg,/c.jpg,/old.jpg",/old.jpg,
K-R,de,Top,simple,,Pulli,,,,,,,,,,,,,,,,
K-G,,Top,simple,,Knit Grey,1,Not Visible Individually,49.000000,30.000000,,2/1/20,knit-grey,\
no_selection,,,,0.0000,0,,,
K-P,,Top,simple,,Knit Pink,2,Not Visible Individually,49.000000,,,,knit-pink,/e.jpg,,,,1.0000,1,,,
K,,Top,configurable,"Root/Men/Tops, knitted,Root/In\\/Out,Root",Knit,1,"Catalog, Search",,,,,knit,\
/b.jpg,,,"material=Wool|Silk,care=Cold, by hand",0.0000,1,,,\
"sku=K-R,color=Red|sku=K-G,color=Grey|sku=K-P,color=Pink"
S-1,,Bag,simple,Root/Gear,Scarf,1,Catalog,1.250,,,,scarf,/d.jpg,/d.jpg,,\
"care=""a=1,b=2"",material=""Cotton""|""Linen\"\"",1.0000,1,,,
PART,,Bag,simple,,Spare part,1,Not Visible Individually,1.000000,,,,part,/e.jpg,,,,1.0000,1,,,
"""
